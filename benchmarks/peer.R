# Times one peer on one data set: Rscript peer.R CDM|GDINA FOLDER RULE MONOTONE CRITERION
# Prints the median seconds and the log-likelihood, or nothing if the package is not installed.
arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
rule <- arguments[3]
if (!suppressMessages(requireNamespace(package, quietly = TRUE))) quit()
q <- as.matrix(read.csv(file.path(arguments[2], "qmatrix.csv"))[, -1])
answers <- read.csv(file.path(arguments[2], "responses.csv"))
criterion <- as.numeric(arguments[5])

by_cdm <- function() {
  options <- switch(rule,
    lcdm = list(), dina = list(rule = "DINA"), rrum = list(rule = "RRUM"),
    crum = list(rule = "ACDM", linkfct = "logit", method = "ML")
  )
  usual <- list(quote(answers), q, conv.crit = criterion, maxit = 20000, calc.se = FALSE,
                reduced.skillspace = FALSE, progress = FALSE)
  do.call(CDM::gdina, c(usual, options))$loglike
}

by_gdina <- function() {
  model <- switch(rule, lcdm = "GDINA", dina = "DINA", rrum = "RRUM", crum = "LLM")
  control <- list(conv.crit = criterion, maxitr = 20000, lower.p = 1e-12, upper.p = 1 - 1e-12)
  fit <- GDINA::GDINA(answers, q, model = model, mono.constraint = arguments[4] == "True",
                      verbose = 0, control = control)
  as.numeric(logLik(fit))
}

job <- if (package == "CDM") by_cdm else by_gdina
seconds <- c()
while (sum(seconds) < 5 && length(seconds) < 11) {
  seconds <- c(seconds, system.time(value <- job())[["elapsed"]])
}
cat(median(seconds), sprintf("%.4f", value), "\n")

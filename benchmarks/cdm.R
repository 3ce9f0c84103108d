# Times CDM::gdina on one data set: Rscript cdm.R QMATRIX.csv RESPONSES.csv REPEATS
# Prints the median seconds, the log-likelihood and the package's version.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(CDM))
q <- as.matrix(read.csv(arguments[1])[, -1])
answers <- read.csv(arguments[2])
seconds <- replicate(as.integer(arguments[3]), system.time(
  fit <<- gdina(answers, q, conv.crit = 1e-5, maxit = 20000, calc.se = FALSE,
                reduced.skillspace = FALSE, progress = FALSE)
)[["elapsed"]])
cat(median(seconds), sprintf("%.4f", fit$loglike), as.character(packageVersion("CDM")), "\n")

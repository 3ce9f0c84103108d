"""Prints each dependency that users install, pinned to its lower bound."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for each in [*project["dependencies"], *extras["dask"], *extras["stats"]]:
    print(each.replace(">=", "=="))

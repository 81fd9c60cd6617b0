# Times glmer once for binary.py, and prints the seconds and the deviance.
suppressMessages(library(lme4))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
seconds <- system.time(fit <- glmer(as.formula(arguments[2]), data, binomial, nAGQ = 50))
cat("\n", seconds[["elapsed"]], format(-2 * as.numeric(logLik(fit)), digits = 12), "\n")

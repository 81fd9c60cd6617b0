# Times glmer once for binary.py, and prints the seconds on the clock and of the processor, and the deviance.
suppressMessages(library(lme4))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
seconds <- system.time(fit <- glmer(as.formula(arguments[2]), data, binomial, nAGQ = 50))
cat("\n", seconds[["elapsed"]], seconds[["user.self"]] + seconds[["sys.self"]], format(-2 * as.numeric(logLik(fit)), digits = 12), "\n")

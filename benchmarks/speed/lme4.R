# Times one case for likelihood.py, and prints the median seconds and a number to check it by.
suppressMessages({library(lme4); library(pbkrtest); library(nlme)})
arguments <- commandArgs(TRUE)
task <- arguments[1]
data <- read.csv(arguments[2], stringsAsFactors = TRUE)
formulas <- lapply(arguments[-(1:2)], as.formula)
fit <- function(k = 1, ...) suppressMessages(lmer(formulas[[k]], data, ...))
run <- switch(task,
  fit = function() REMLcrit(fit()),
  `kenward-roger` = function() {
    model <- fit()
    adjusted <- vcovAdj(model)
    each <- diag(length(fixef(model)))
    apply(each, 1, function(l) Lb_ddf(l, vcov(model), adjusted))[1]
  },
  bootstrap = function() {
    test <- PBmodcomp(fit(1, REML = FALSE), fit(2, REML = FALSE), nsim = 1000, seed = 1, cl = 2)
    test$test["LRT", "stat"]
  },
  quadrature = function() -2 * as.numeric(logLik(glmer(formulas[[1]], data, binomial, nAGQ = 50))),
  growth = function() -2 * as.numeric(logLik(lme(
    satisfaction ~ 0 + role + role:time, data, ~ 0 + role + role:time | dyad,
    correlation = corCompSymm(form = ~ 1 | dyad/day), weights = varIdent(form = ~ 1 | role),
    na.action = na.omit
  )))
)
invisible(lmer(Reaction ~ Days + (Days | Subject), sleepstudy))
seconds <- c()
while (length(seconds) < 15 && sum(seconds) < 1.5) {
  began <- Sys.time()
  value <- suppressWarnings(run())
  seconds <- c(seconds, as.numeric(Sys.time() - began, units = "secs"))
}
cat(sprintf('\n{"seconds": %g, "check": %.12g}\n', median(seconds), value))

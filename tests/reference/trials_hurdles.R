# Writes trials_hurdles.csv (simulated) and trials_hurdles.json: Rscript trials_hurdles.R, in this folder.
suppressMessages({library(lme4); library(glmmTMB); library(jsonlite)})
set.seed(1603)
d <- expand.grid(day = 1:16, id = 1:100)
rows <- nrow(d)
d$x <- round(rnorm(rows), 2)
d$hours <- round(exp(rnorm(rows, 1, 0.5) + 0.2 * d$x), 1)
u <- rnorm(100)[d$id]
d$n <- 1 + rpois(rows, 4)
d$k <- rbinom(rows, d$n, plogis(-0.5 + 0.6 * d$x + u))
d$count <- rpois(rows, d$hours * exp(-0.8 + 0.4 * d$x + 0.6 * u))
d$y <- round(d$hours + 0.5 * d$x + u + rnorm(rows), 2)
some <- rbinom(rows, 1, 1 - plogis(-0.6 + 0.7 * d$x + rnorm(100)[d$id]))
d$minutes <- some * signif(rgamma(rows, 2, 2 / exp(3 + 0.3 * d$x + 0.5 * u)), 3)
mean <- exp(1.2 + 0.3 * d$x + 0.5 * u)
d$drinks <- some * qnbinom(runif(rows, dnbinom(0, 3, mu = mean), 1), 3, mu = mean)
write.csv(d, "trials_hurdles.csv", row.names = FALSE, quote = FALSE)

tight <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-9))
mixed <- function(fit) {
  list(coef = unname(fixef(fit)), se = unname(sqrt(diag(as.matrix(vcov(fit))))),
       spread = I(as.data.frame(VarCorr(fit))$sdcor), log_likelihood = as.numeric(logLik(fit)),
       modes = ranef(fit)$id[[1]], fitted = unname(fitted(fit))[1:20])
}
generalised <- function(formula, family, points) {
  mixed(glmer(formula, d, family, control = tight, nAGQ = points))
}
# Under independence GEE is the GLM, with the sandwich of each person's scores.
marginal <- function(formula, family) {
  fit <- glm(formula, family, d, control = glm.control(1e-14))
  scores <- rowsum(model.matrix(fit) * residuals(fit, "working") * weights(fit, "working"), d$id)
  list(coef = unname(coef(fit)), se = unname(sqrt(colSums((scores %*% vcov(fit))^2))))
}
# Coefficients of the mean and of the zeros; then the logs of the shape and of the SDs.
hurdle <- function(outcome, family) {
  right <- "~ x + (1 | id)"
  fit <- glmmTMB(as.formula(paste(outcome, right)), d, family, as.formula(right))
  plain <- glmmTMB(as.formula(paste(outcome, "~ x + offset(log(hours))")), d, family, ~x)
  list(estimate = unname(fit$sdr$par.fixed), se = unname(sqrt(diag(fit$sdr$cov.fixed))),
       plain = list(estimate = unname(plain$sdr$par.fixed),
                    log_likelihood = as.numeric(logLik(plain)),
                    mean = predict(plain, type = "response")[1:20]))
}
successes <- cbind(k, n - k) ~ x + (1 | id)
rate <- count ~ x + offset(log(hours)) + (1 | id)
level <- y ~ x + offset(hours) + (1 | id)
write_json(list(
  logit = generalised(successes, binomial(), 25),
  probit = generalised(successes, binomial("probit"), 25),
  laplace = generalised(successes, binomial(), 1),
  rate = generalised(rate, poisson(), 25),
  rate_laplace = generalised(rate, poisson(), 1),
  reml = mixed(lmer(level, d)),
  ml = mixed(lmer(level, d, REML = FALSE)),
  gee_rate = marginal(count ~ x + offset(log(hours)), poisson()),
  gee_binomial = marginal(cbind(k, n - k) ~ x, binomial("probit")),
  hurdle_gamma = hurdle("minutes", ziGamma("log")),
  hurdle_negativebinomial = hurdle("drinks", truncated_nbinom2())
), "trials_hurdles.json", digits = 9, auto_unbox = TRUE)

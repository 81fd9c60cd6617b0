# Writes binary_couples.csv (simulated) and binary.json: Rscript binary.R, in this folder.
suppressMessages({library(lme4); library(geepack); library(jsonlite)})
set.seed(579)
d <- expand.grid(role = c("a", "b"), day = 1:8, dyad = 1:100)
person <- 2 * d$dyad - (d$role == "a")
d$x <- round(rnorm(nrow(d)), 3)
u <- rnorm(100)[d$dyad]
d$wide <- rbinom(nrow(d), 1, plogis(-0.5 + d$x + 3 * u))
d$count <- rpois(nrow(d), exp(0.3 + 0.4 * d$x + 0.8 * u))
d$daily <- rbinom(nrow(d), 1, plogis(0.5 * d$x + 0.8 * u + rnorm(200)[person]))
d <- d[!(d$dyad <= 5 & d$role == "b"), ]
write.csv(d, "binary_couples.csv", row.names = FALSE, quote = FALSE)

once <- d[d$day == 1, ]
tight <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-9))
mixed <- function(formula, data, family, points) {
  fit <- glmer(formula, data, family, control = tight, nAGQ = points)
  list(coef = unname(fixef(fit)), se = unname(sqrt(diag(as.matrix(vcov(fit))))),
       spread = as.data.frame(VarCorr(fit))$sdcor, log_likelihood = as.numeric(logLik(fit)),
       modes = ranef(fit)$dyad[[1]], mode_sd = sqrt(attr(ranef(fit)$dyad, "postVar")[1, 1, ]))
}
marginal <- function(formula, data, family, corstr = "exchangeable") {
  fit <- geeglm(formula, family, data, id = dyad, corstr = corstr,
                control = geese.control(epsilon = 1e-12, maxit = 200))
  list(coef = unname(coef(fit)), se = summary(fit)$coefficients$Std.err,
       alpha = unname(fit$geese$alpha))
}
write_json(list(
  logit = mixed(wide ~ x + (1 | dyad), once, binomial(), 100),
  probit = mixed(wide ~ x + (1 | dyad), once, binomial("probit"), 100),
  laplace = mixed(wide ~ x + (1 | dyad), once, binomial(), 1),
  poisson = mixed(count ~ x + (1 | dyad), once, poisson(), 50),
  persons = mixed(daily ~ 0 + role + role:x + (0 + role | dyad), d, binomial(), 1),
  gee_logit = marginal(daily ~ x, d, binomial()),
  gee_probit = marginal(wide ~ x, once, binomial("probit")),
  gee_poisson = marginal(count ~ x, once, poisson()),
  gee_independence = marginal(daily ~ x, d, binomial(), "independence")
), "binary.json", digits = 9, auto_unbox = TRUE)

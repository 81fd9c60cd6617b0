# Simulates unbalanced designs and stores what lme4, lmerTest, pbkrtest and nlme make of them.
# Run from this folder: Rscript lmm_grid.R. It writes lmm_groups.csv, lmm_couples.csv and lmm_grid.json.
suppressMessages({library(lmerTest); library(pbkrtest); library(nlme); library(jsonlite)})
set.seed(11)

groups <- function(set, n, subjects) {
  g <- sample(subjects, n, TRUE, prob = runif(subjects, 0.2, 1)^2)
  item <- sample(9, n, TRUE, prob = 2:10)
  session <- sample(3, n, TRUE)
  a <- sample(c("p", "q", "r"), n, TRUE, prob = 3:1)
  b <- sample(c("u", "v"), n, TRUE, prob = 2:1)
  x <- rnorm(n, 1)
  w <- rnorm(subjects)[g]
  own <- rnorm(subjects)
  y <- 2 + 0.5 * x + 0.4 * w + 0.3 * (a == "q") + 0.5 * (a == "r") * (b == "v") + own[g] +
    (0.3 * own + rnorm(subjects, 0, 0.6))[g] * x + rnorm(9, 0, 0.8)[item] +
    rnorm(9, 0, 0.5)[item] * x + rnorm(3 * subjects, 0, 0.8)[3 * g - session + 1] + rnorm(n)
  data.frame(set, g, item, session, a, b, x = round(x, 3), w = round(w, 3), y = round(y, 3))
}
plain <- rbind(groups(1, 90, 8), groups(2, 160, 14), groups(3, 300, 35))
write.csv(plain, "lmm_groups.csv", row.names = FALSE, quote = FALSE)

tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-11, maxfun = 1e5))
formulas <- c(
  "y ~ x + w + (1 | g)", "y ~ x * w + (x | g)", "y ~ x + a + (x || g)",
  "y ~ a * b + x + (1 | g/session)", "y ~ x * a + w + (x | g) + (1 | item)",
  "y ~ x + b + (x | g) + (x | item)"
)
tests <- function(fit, ddf) {
  t <- coef(summary(fit, ddf = ddf))
  f <- anova(fit, ddf = ddf)
  list(std_error = t[, 2], df = t[, 3], p_value = t[, 5], terms = I(rownames(f)),
       f = I(f[["F value"]]), f_df = I(f$DenDF))
}
by_lme4 <- list()
for (set in 1:3) for (formula in formulas) {
  data <- plain[plain$set == set, ]
  fit <- lmer(as.formula(formula), data, control = tight)
  ml <- lmer(as.formula(formula), data, REML = FALSE, control = tight)
  effects <- subset(as.data.frame(ranef(fit)), grpvar == "g")
  found <- list(
    set = set, formula = formula, singular = isSingular(fit), coefficients = fixef(fit),
    sd_and_cor = sort(as.data.frame(VarCorr(fit))$sdcor), deviance = REMLcrit(fit),
    ml_deviance = deviance(ml), ml_aic = AIC(ml), ml_bic = BIC(ml),
    ml_df = coef(summary(ml))[, 3], fitted = head(fitted(fit), 10),
    `kenward-roger` = tests(fit, "Kenward-Roger"), satterthwaite = tests(fit, "Satterthwaite")
  )
  if (!grepl("||", formula, fixed = TRUE)) found[c("blups", "conditional_sd")] <- effects[4:5]
  if (formula %in% formulas[c(1, 2, 4)] && set > 1) {
    ends <- confint(profile(ml, "theta_", devtol = 1e-6, delta = 0.1))
    found$profile <- list(lower = sort(ends[, 1]), upper = sort(ends[, 2]))
  }
  by_lme4[[length(by_lme4) + 1]] <- found
}

couples <- function(set, dyads, days, rho) {
  d <- expand.grid(role = c("m", "w"), day = 1:days, dyad = 1:dyads)
  n <- nrow(d)
  woman <- d$role == "w"
  person <- 2 * d$dyad - woman
  shock <- rnorm(n / 2)[rep(1:(n / 2), each = 2)]
  e <- ifelse(woman, rho * shock + sqrt(1 - rho^2) * rnorm(n), shock)
  e <- ave(e, person, FUN = function(v) as.numeric(stats::filter(v, 0.4, "recursive")))
  d$x <- round(rnorm(n), 3)
  d$y <- round(3 + 0.4 * d$x + rnorm(dyads, 0, 0.7)[d$dyad] + rnorm(2 * dyads, 0, 0.7)[person] +
    rnorm(2 * dyads, 0, 0.5)[person] * d$x + e * exp(0.3 * woman + 0.2 * d$x), 3)
  cbind(set, d[runif(n) > 0.2, ])
}
diary <- rbind(couples(1, 25, 8, -0.4), couples(2, 40, 6, 0.5))
write.csv(diary, "lmm_couples.csv", row.names = FALSE, quote = FALSE)

control <- lmeControl(maxIter = 500, msMaxIter = 500, msMaxEval = 2000, niterEM = 100, msTol = 1e-12)
by_nlme <- list()
for (set in 1:2) for (method in c("REML", "ML")) {
  d <- diary[diary$set == set, ]
  each_role <- varIdent(form = ~ 1 | role)
  same_day <- corCompSymm(form = ~ 1 | dyad/day)
  mixed <- function(fixed, random, ...) lme(fixed, d, random, ..., method = method, control = control)
  both <- y ~ 0 + role + role:x
  fits <- list(
    intercepts = mixed(both, ~ 0 + role | dyad, correlation = same_day, weights = each_role),
    slopes = mixed(both, ~ 0 + role + role:x | dyad, correlation = same_day, weights = each_role),
    exchangeable = mixed(y ~ x, list(dyad = pdCompSymm(~ 0 + role)), correlation = same_day),
    sigma = mixed(both, ~ 0 + role | dyad, correlation = same_day,
                  weights = varComb(each_role, varExp(form = ~ x | role))),
    ar = mixed(y ~ x, ~ 1 | dyad/role, correlation = corAR1(0.2, form = ~ day | dyad/role)),
    no_effects = gls(both, d, same_day, each_role, method = method)
  )
  for (name in names(fits)) {
    fit <- fits[[name]]
    by_nlme[[length(by_nlme) + 1]] <- list(
      set = set, method = method, model = name, deviance = -2 * as.numeric(logLik(fit)),
      coefficients = if (name == "no_effects") coef(fit) else fixef(fit),
      std_error = sqrt(diag(vcov(fit))),
      correlation = coef(fit$modelStruct$corStruct, unconstrained = FALSE)
    )
  }
}

packages <- c("lme4", "lmerTest", "pbkrtest", "nlme")
versions <- sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE)
write_json(list(versions = versions, lme4 = by_lme4, nlme = by_nlme), "lmm_grid.json",
           auto_unbox = TRUE, digits = I(10), pretty = TRUE)

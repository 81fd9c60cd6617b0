# Writes continuous_time.csv and continuous_time.json: nlme's corCAR1 on answers at random times.
# Run from this folder with Rscript.
library(nlme)
set.seed(1)

rows <- NULL
for (dyad in 1:15) for (role in c("F", "M")) {
  level <- rnorm(1, 3, 0.7)
  for (day in 0:2) {
    minute <- round(540 + 120 * (0:5 + runif(6, 0.1, 0.9)))
    residual <- t(chol(0.55^(abs(outer(minute, minute, "-")) / 60))) %*% rnorm(6)
    x <- round(rnorm(6), 3)
    y <- round(level + 0.4 * x + ifelse(role == "F", 1, 0.7) * residual, 3)
    rows <- rbind(rows, data.frame(person = paste0(dyad, role), role, day, minute, x, y))
  }
}
rows <- rows[runif(nrow(rows)) > 0.2, ]
write.csv(rows, "continuous_time.csv", row.names = FALSE, quote = FALSE)
rows$hour <- rows$minute / 60
rows$series <- paste(rows$person, rows$day)

control <- lmeControl(tolerance = 1e-10, msTol = 1e-12, msMaxIter = 200)
within <- corCAR1(form = ~ hour | person / series)
# Nothing carries over a night, so each day lies 1,000 hours after the last.
rows$far <- rows$hour + 1000 * rows$day
by_person <- corCAR1(form = ~ far | person)
fits <- list(
  reml = lme(y ~ x, rows, ~ 1 | person, by_person, control = control),
  ml = lme(y ~ x, rows, ~ 1 | person, by_person, method = "ML", control = control),
  unequal = lme(y ~ x, rows, ~ 1 | person, by_person, varIdent(form = ~ 1 | role), control = control),
  gls = gls(y ~ x, rows, within)
)

refit <- function(fit, correlation) {
  call <- fit$call
  call[[1]] <- as.name(class(fit))
  call$correlation <- correlation
  eval(call)
}

entry <- function(fit) {
  table <- summary(fit)$tTable
  # The Wald interval from the profile's curvature: lme's own Hessian is rough where the logit is near 0.
  logit <- qlogis(coef(fit$modelStruct$corStruct, unconstrained = FALSE))
  form <- formula(fit$modelStruct$corStruct)
  held <- function(at) c(logLik(refit(fit, corCAR1(plogis(at), form, fixed = TRUE))))
  error <- 0.05 / sqrt(2 * c(logLik(fit)) - held(logit - 0.05) - held(logit + 0.05))
  phi <- unname(plogis(logit + c(-1, 0, 1) * qnorm(0.975) * error))
  values <- c(log_likelihood = c(logLik(fit)), x = table[2, 1], x_error = table[2, 2],
              phi_lower = phi[1], phi = phi[2], phi_upper = phi[3])
  paste0("{", paste0('"', names(values), '": ', sprintf("%.10g", values), collapse = ", "), "}")
}
lines <- c(sprintf('"nlme": "%s"', packageVersion("nlme")), sprintf('"%s": %s', names(fits), sapply(fits, entry)))
writeLines(c("{", paste0("  ", lines, c(rep(",", length(fits)), "")), "}"), "continuous_time.json")

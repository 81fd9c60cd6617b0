# Writes brms's Stan program and data for each family. make_brms_reference.py runs it, and samples.
suppressMessages(library(brms))
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[1])

side <- function(y, low, high, otherwise) ifelse(y <= low, "left", ifelse(y >= high, "right", otherwise))
d$clipped_side <- side(d$clipped, 2, 3.5, "none")
d$rating_side <- side(d$rating, 1, 4, "interval")
d$rating_from <- ifelse(d$rating == 1, 1.5, d$rating - 0.5)
d$rating_to <- d$rating + 0.5

wide <- prior(normal(0, 3), class = b) + prior(normal(0, 1), class = sd)
scale <- function(name) {
  set_prior("normal(0, 3)", class = "b", dpar = name) +
    set_prior("normal(0, 1)", class = "sd", dpar = name) + prior(lkj(2), class = cor)
}
# Thresholds take no stated prior in dyadmelsm, so brms is given the defaults of docs/priors.md: a
# normal on the middle one at the mean of x, where brms has it too, and a half-t on each gap.
middle_sd <- sqrt(5^2 + qlogis(mean(d$rating <= 2))^2)
thresholds <- set_prior("", class = "Intercept") +
  set_prior(sprintf("normal(0, %.6f)", middle_sd), class = "Intercept", coef = "2") +
  set_prior("target += student_t_lpdf(Intercept[2:3] - Intercept[1:2] | 4, 0, 2.5)", check = FALSE)
sigma <- sigma ~ 0 + Intercept + x + (1 | p | id)
models <- list(
  censored = list(
    bf(clipped | cens(clipped_side) ~ 0 + Intercept + x + (1 | p | id), sigma),
    gaussian(), wide + scale("sigma")
  ),
  rounded = list(
    bf(rating_from | cens(rating_side, rating_to) ~ 0 + Intercept + x + (1 | p | id), sigma),
    gaussian(), wide + scale("sigma")
  ),
  cumulative = list(
    bf(rating ~ x + (1 | p | id), disc ~ 0 + x + (1 | p | id)),
    cumulative("logit"), wide + scale("disc") + thresholds
  ),
  bernoulli = list(bf(high ~ 0 + Intercept + x + (1 | id)), bernoulli("probit"), wide),
  poisson = list(bf(count ~ 0 + Intercept + x + (1 | id)), poisson(), wide),
  negativebinomial = list(
    bf(count ~ 0 + Intercept + x + (1 | id)),
    negbinomial(), wide + prior(lognormal(1, 2), class = shape)
  )
)
for (name in names(models)) {
  m <- models[[name]]
  path <- file.path(arguments[2], name)
  writeLines(make_stancode(m[[1]], d, m[[2]], m[[3]], backend = "rstan"), paste0(path, ".stan"))
  data <- unclass(make_standata(m[[1]], d, m[[2]], m[[3]]))
  data <- lapply(data, function(x) if (is.null(dim(x)) && length(x) == 1) jsonlite::unbox(x) else x)
  jsonlite::write_json(data, paste0(path, ".json"), digits = NA)
}
cat("brms", as.character(packageVersion("brms")), "\n")

# Simulates a diary of couples, and stores what emmeans makes of models of it, and mice of imputations.
# Run from this folder: Rscript moderation.R. It writes moderation.csv, imputed.csv and moderation.json.
suppressMessages({library(lme4); library(emmeans); library(mice); library(jsonlite)})
set.seed(23)
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5))

d <- expand.grid(day = 1:6, role = c("F", "M"), dyad = 1:24)
d$id <- 2 * d$dyad + (d$role == "M")
n <- nrow(d)
of_person <- function(values) values[d$id - 1]
d <- transform(
  d, arm = ifelse(dyad <= 15, "control", "treated"), code = of_person(rbinom(48, 1, 0.3)),
  place = sample(c("home", "out", "work"), n, TRUE, c(5, 2, 3)), x = round(rnorm(n, 3), 2),
  w = of_person(round(rnorm(48, 5), 2)), years = round(rexp(24, 0.2) + 0.5, 1)[dyad],
  hours = sample(1:4, n, TRUE)
)
level <- of_person(rnorm(48, 0, 0.7)) + rnorm(24, 0, 0.6)[d$dyad]
signal <- with(d, (place == "out") * (0.5 + 0.5 * (arm == "treated")) + 0.3 * (x - 3) * (w - 4.5))
d$y <- round(level + signal + of_person(rnorm(48, 0, 0.3)) * (d$x - 3) + rnorm(n), 2)
d$yes <- rbinom(n, 1, plogis(level + signal))
d$count <- rpois(n, d$hours * exp(0.4 * level + 0.3 * (d$place == "out")))
d <- d[runif(n) > 0.15, ]
write.csv(d, "moderation.csv", row.names = FALSE, quote = FALSE)

# The estimate, error, df and limits; and the p value of a difference or a slope.
kept <- function(grid, ...) {
  s <- summary(grid, infer = TRUE, ...)
  at <- match("SE", names(s))
  list(estimate = s[[at - 1]], std_error = s$SE, df = s$df, lower = s[[at + 2]], upper = s[[at + 3]],
       p_value = s$p.value)
}
both <- function(grid, ...) list(means = kept(grid), pairs = kept(pairs(grid, ...)))
trend <- function(m, ...) kept(emtrends(m, var = "x", delta.var = 1e-7, ...))

m <- lmer(y ~ place * arm + x * w + code + log(years) + (1 + x | id), d, control = tight)
place <- emmeans(m, "place")
adjustments <- c("bonferroni", "holm", "sidak", "fdr", "none")
linear <- list(
  place = both(place),
  satterthwaite = both(emmeans(m, "place", lmer.df = "satterthwaite")),
  by = both(emmeans(m, "place", by = "arm")),
  cells = both(emmeans(m, c("place", "arm"))),
  proportional = both(emmeans(m, "place", weights = "proportional")),
  numbers = both(emmeans(m, "x", by = "w", at = list(x = c(2, 3, 5), w = c(4, 6)))),
  adjusted = lapply(setNames(nm = adjustments), function(a) kept(pairs(place, adjust = a))),
  slopes = trend(m, "w", at = list(w = c(4, 5, 6.5)))
)

m <- lmer(y ~ x * w * arm + I(x^2) + x:I(w^2) + (1 | id), d, control = tight)
curved <- trend(m, c("arm", "w", "x"), at = list(x = c(2, 4), w = c(4, 6)))

m <- lmer(y ~ 0 + role + role:(place + x * w) + (0 + role | dyad), d, control = tight)
roles <- list(
  place = both(emmeans(m, "place", by = "role", nesting = NULL)),
  averaged = both(emmeans(m, "place", nesting = NULL)),
  role = both(emmeans(m, "role", nesting = NULL)),
  slopes = trend(m, c("w", "role"), at = list(w = c(4, 6)), nesting = NULL)
)

m <- suppressMessages(lmer(y ~ place * arm + (1 | id), subset(d, place != "out" | arm != "treated"), control = tight))
empty <- both(emmeans(m, c("place", "arm")))

exact <- glmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
m <- glmer(yes ~ place + arm + x + (1 | id), d, binomial, nAGQ = 25, control = exact)
response <- emmeans(m, "place", type = "response")
binary <- list(
  link = kept(emmeans(m, "place")), response = kept(response), ratios = kept(pairs(response)),
  differences = kept(pairs(regrid(response)))
)
m <- glmer(count ~ place + offset(log(hours)) + (1 | id), d, poisson, nAGQ = 25, control = exact)
counts <- kept(emmeans(m, "place", type = "response"))

gaps <- d[c("id", "place", "x", "w", "y")]
gaps$place <- factor(gaps$place)
for (name in c("x", "y")) gaps[runif(nrow(gaps)) < 0.25, name] <- NA
imputed <- mice(gaps, m = 4, printFlag = FALSE)
write.csv(complete(imputed, "long")[c(".imp", "x", "y")], "imputed.csv", row.names = FALSE, quote = FALSE)
fits <- with(imputed, lm(y ~ place + x * w))
s <- summary(pool(fits), type = "all", conf.int = TRUE)
plain <- list(term = s$term, estimate = s$estimate, std_error = s$std.error, df = s$df, lower = s$conf.low,
              upper = s$conf.high, p_value = s$p.value, fmi = s$fmi)
# mice gives all coefficients of a mixed model the same df. Here each has its own, by Kenward and Roger.
each <- lapply(complete(imputed, "all"), function(own) {
  coef(summary(lmerTest::lmer(y ~ place + x * w + (1 | id), own, control = tight), ddf = "Kenward-Roger"))
})
mixed <- lapply(setNames(nm = rownames(each[[1]])), function(term) {
  own <- sapply(each, function(table) table[term, ])
  p <- pool.scalar(own["Estimate", ], own["Std. Error", ]^2, n = mean(own["df", ]), k = 0)
  list(estimate = p$qbar, std_error = sqrt(p$t), df = p$df, fmi = p$fmi)
})
pooled <- list(
  joint = as.list(D1(fits, with(imputed, lm(y ~ x * w)))$result[1, 1:4]),
  plain = plain, mixed = mixed, place = both(emmeans(fits, "place")),
  slopes = trend(fits, "w", at = list(w = c(4, 6)))
)

write_json(mget(c("linear", "curved", "roles", "empty", "binary", "counts", "pooled")), "moderation.json",
           digits = I(8), auto_unbox = TRUE, na = "null")

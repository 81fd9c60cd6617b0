# Simulates empty cells, nested factors and a one-with-many diary, and stores what lme4 makes of them.
# Run from this folder: Rscript aliased.R. It writes aliased.csv, one_with_many_diary.csv and aliased.json.
suppressMessages({library(lmerTest); library(jsonlite)})
set.seed(5)
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5))

id <- rep(1:18, each = 10)
d <- data.frame(
  id, place = sample(c("home", "out", "work"), 180, TRUE),
  company = sample(c("alone", "family", "friends"), 180, TRUE),
  arm = ifelse(id <= 9, "control", "treated"), clinic = paste0("c", (id - 1) %/% 3),
  x = round(rnorm(180), 2)
)
d$y <- round(rnorm(18)[id] + 0.5 * (d$company == "family") + 0.3 * d$x + rnorm(180), 2)
d <- subset(d, !(place == "work" & company == "family") & !(place == "home" & company == "friends"))
write.csv(d, "aliased.csv", row.names = FALSE, quote = FALSE)
terms <- c("x + place * company", "0 + place:company", "arm / clinic", "arm + clinic",
           "arm:company", "x * place * company")
aliased <- lapply(setNames(nm = terms), function(t) {
  m <- suppressMessages(lmer(paste("y ~", t, "+ (1 | id)"), d, control = tight))
  a <- suppressMessages(suppressWarnings(anova(m)))
  list(deviance = REMLcrit(m), coef = as.list(fixef(m)), f = as.list(setNames(a$`F value`, rownames(a))))
})

o <- expand.grid(day = 1:4, role = c("client", "therapist"), dyad = 1:56)
o$focal <- rep(1:14, c(2, 6, 3, 5, 4, 4, 2, 6, 3, 5, 4, 4, 1, 7))[o$dyad]
m <- as.integer(o$role)
pair <- function(n) matrix(rnorm(2 * n), n) + 0.7 * rnorm(n)
o$x <- round(rnorm(nrow(o)), 2)
o$y <- round(0.3 * o$x + pair(14)[cbind(o$focal, m)] + 0.7 * pair(56)[cbind(o$dyad, m)] + rnorm(nrow(o)), 2)
o <- o[runif(nrow(o)) > 0.1 & !(o$dyad == 5 & o$role == "therapist"), ]
write.csv(o, "one_with_many_diary.csv", row.names = FALSE, quote = FALSE)
f <- nlme::lme(y ~ 0 + role + role:x, o, random = list(focal = ~ 0 + role, dyad = ~ 0 + role),
               weights = nlme::varIdent(form = ~ 1 | role),
               correlation = nlme::corCompSymm(form = ~ 1 | focal / dyad / day),
               control = nlme::lmeControl(msMaxIter = 500, tolerance = 1e-10))
many <- list(deviance = -2 * c(logLik(f)), coef = unname(nlme::fixef(f)), se = unname(sqrt(diag(vcov(f)))))
write_json(list(aliased = aliased, one_with_many = many), "aliased.json", digits = 8, auto_unbox = TRUE)

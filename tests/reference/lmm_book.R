# The book's models in lme4 with a tight tolerance. Its default stops a few digits short of the optimum.
# Run from this folder with DYADMELSM_DATA set: Rscript lmm_book.R. It writes lmm_book.json.
suppressMessages({library(lmerTest); library(jsonlite)})
read <- function(name) read.csv(file.path(Sys.getenv("DYADMELSM_DATA"), paste0(name, ".csv")))
labs <- transform(read("anchoring"), x = ifelse(anchor == "high", 0.5, -0.5))
abroad <- subset(labs, us_or_international == "International" & referrer != "lse")
dates <- transform(read("speeddate"), A = other_attr - mean(other_attr, na.rm = TRUE),
                   I = other_intel - mean(other_intel, na.rm = TRUE))
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-11, maxfun = 1e6))
answers <- function(formula, data) {
  fit <- lmer(formula, data, control = tight)
  list(coefficients = I(fixef(fit)), sd_and_cor = sort(as.data.frame(VarCorr(fit))$sdcor),
       deviance = REMLcrit(fit), default_deviance = REMLcrit(lmer(formula, data)),
       `kenward-roger` = I(coef(summary(fit, ddf = "Kenward-Roger"))[, 3]),
       satterthwaite = I(coef(summary(fit))[, 3]))
}
write_json(list(
  low = answers(everest_meters ~ 1 + (1 | referrer), subset(abroad, x < 0)),
  abroad = answers(everest_meters ~ x + (x || referrer), abroad),
  all = answers(everest_feet ~ x + (x | referrer), labs),
  dating = answers(other_like ~ A * I + (A * I | iid) + (A * I | pid), dates)
), "lmm_book.json", auto_unbox = TRUE, digits = I(14), pretty = TRUE)

# Writes trial.csv, a made-up data set, and recorded.json, what R 4.2 makes of it.
# Run it in this folder, with MASS, sandwich and jsonlite installed.
library(MASS)
library(sandwich)
library(splines)

icuSetCollate(locale = "en_US")
set.seed(5)
n <- 90
d <- data.frame(x = round(runif(n, 1, 4), 2), z = round(rnorm(n), 2), w = sample(1:4, n, TRUE))
d$arm <- sample(c("placebo", "Low", "high", "none"), n, TRUE)
d$site <- sample(c("b", "B", "a"), n, TRUE)
d$dose <- sample(c(0.5, 2, 10), n, TRUE)
d$old <- runif(n) < 0.4
d$clinic <- sample(1:12, n, TRUE)
d$gap <- replace(round(rnorm(n), 2), c(4, 17, 60), NA)
d$`body mass` <- round(rnorm(n, 70, 9), 1)
d$y <- round(rgamma(n, 12, 12 / (1 + d$x + 0.3 * d$old)), 3)
d$count <- rnbinom(n, size = 3, mu = 2 + 2 * d$x)
d$trials <- sample(3:9, n, TRUE)
d$hits <- rbinom(n, d$trials, 0.15 + 0.12 * d$x)
d$cured <- ifelse(runif(n) < 0.2 + 0.1 * d$x, "yes", "no")
write.csv(d, "trial.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("trial.csv", check.names = FALSE, stringsAsFactors = TRUE)

formulas <- c(
  "y ~ arm*x + site", "y ~ 0 + x + arm:site", "y ~ arm:x - 1", "y ~ arm/x", "y ~ x %in% site + old",
  "y ~ (x + z + site)^2 - x:z", "y ~ (arm + old)/z", "y ~ x + (z - 1)", "y ~ -1 + old + site",
  "y ~ . - clinic - count - hits - trials - gap", "y ~ 1", "log(y) ~ `body mass` + gap",
  "y ~ poly(x,3)*old + gap", "y ~ poly(x, degree=2, raw=TRUE) + poly(z, 1)",
  "y ~ I((x-2)^2) + I(x*z/1e5) + log(x, base=2) + I(-z+0.50)",
  "y ~ factor(dose) + relevel(arm, ref='placebo')", "y ~ relevel(factor(dose), 2):x",
  "y ~ factor(site, levels=c('B','b','a')) + factor(w, 1:4, labels=c('p','q','q','r'))",
  "y ~ ordered(dose)*z + factor(w, levels=4:1, ordered=TRUE)", "y ~ 0 + ordered(clinic)",
  "y ~ I(x > 2) + I(arm == 'none') + I(site %in% c('a', 'b') & !old)",
  "y ~ ifelse(gap > 0, x, 0) + ifelse(z > 1, 'up', 'down') + as.numeric(site)",
  "y ~ scale(x) + cut(z, c(-Inf, -0.5, 0.25, Inf))", "y ~ cut(x, c(1, 2, 3, 4), right=FALSE)",
  "y ~ x + offset(z) + offset(w/2)", "y ~ x + z + I(x - 2*z) + site",
  "y ~ ns(x, 3)*old + ns(gap, knots=c(-1, 0), Boundary.knots=c(-1.5, 1))",
  "y ~ bs(x, df=5) + bs(z, knots=0, degree=2, Boundary.knots=c(-1, 1))",
  "y ~ 0 + ns(x, df=4, intercept=TRUE) + poly(degree=2, x=z)",
  "y ~ z*(x > 2) + I(gap %in% c(0, 1) | old) + I(clinic %% 3) + I(clinic %/% 5)",
  "y ~ cut(x, 3) + cut(z, quantile(z, 0:3/3), include.lowest=TRUE) + cut(clinic, c(0, 6, Inf))",
  "y ~ cut(x, seq(0, 4.5, by=1.5)) + interaction(site, old) + as.character(clinic)",
  "y ~ ifelse(z > 1, 'up', ifelse(gap > 0, 'mid', 'down')) + factor(old, c(TRUE, FALSE))",
  "y ~ scale(x, center=1, scale=1) + I(z/IQR(z)) + I(w/sum(w)) + I(dose/var(dose))"
)
linear <- lapply(formulas, function(text) {
  fit <- lm(as.formula(text), d)
  list(
    formula = text, names = I(names(coef(fit))), estimate = I(unname(coef(fit))),
    se = I(unname(sqrt(diag(vcov(fit))))), aic = AIC(fit), nobs = nobs(fit),
    predict = unname(fitted(fit)[1:3]),
    r2 = if (!grepl("offset", text)) summary(fit)$r.squared
  )
})

# R stops early, so each fit is started again from its own answer.
tight <- glm.control(1e-15, 200)
settled <- function(text, family, start) {
  for (i in 1:12) {
    fit <- suppressWarnings(glm(as.formula(text), family, d, w, start = start, control = tight))
    start <- coef(fit)
  }
  fit
}
rows <- 1:4
describe <- function(fit) list(
  estimate = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), p = unname(coef(summary(fit))[, 4]),
  deviance = deviance(fit), null_deviance = fit$null.deviance, aic = AIC(fit),
  residuals = sapply(
    c("deviance", "pearson", "working", "response"),
    function(kind) unname(resid(fit, kind)[rows]), simplify = FALSE
  ),
  leverage = unname(hatvalues(fit)[rows]), cooks = unname(cooks.distance(fit)[rows]),
  robust = sapply(
    c("HC0", "HC1", "HC2", "HC3"),
    function(kind) unname(sqrt(diag(vcovHC(fit, kind)))), simplify = FALSE
  ),
  clustered = unname(sqrt(diag(vcovCL(fit, d$clinic))))
)
grid <- list(
  list("y ~ x + old", "gaussian", c("identity", "log", "inverse")),
  list("cbind(hits, trials - hits) ~ x + old", "binomial", c("logit", "probit", "cauchit", "log", "cloglog", "identity")),
  list("cured ~ x + old", "binomial", "logit"),
  list("hits/trials ~ x + old", "quasibinomial", "probit"),
  list("count ~ x + old + offset(z/9)", "poisson", c("log", "identity", "sqrt")),
  list("count ~ x + old", "quasipoisson", "sqrt"),
  list("y ~ x + old", "Gamma", c("inverse", "identity", "log")),
  list("y ~ x + old", "inverse.gaussian", c("1/mu^2", "inverse", "identity", "log"))
)
generalised <- list()
add <- function(text, family, options) {
  start <- c(family$linkfun(if (grepl("^y|^count", text)) 4 else 0.4), 0, 0)
  case <- list(formula = text, options = options)
  generalised[[length(generalised) + 1]] <<- c(case, describe(settled(text, family, start)))
}
for (each in grid) for (link in each[[3]]) {
  add(each[[1]], get(each[[2]])(make.link(link)), list(family = each[[2]], link = link))
}
add("y ~ x + old", quasi(power(1/3), "mu"), list(family = "quasi", link = "power(1/3)", variance = "mu"))
add("y ~ x + old", quasi("log", "mu^3"), list(family = "quasi", link = "log", variance = "mu^3"))
add("count ~ x + old", negative.binomial(2.5), list(family = "negative.binomial", theta = 2.5))

thetas <- lapply(c("log", "sqrt", "identity"), function(link) {
  call <- bquote(glm.nb(count ~ x + old, d, w, link = .(link), start = c(2, 0, 0), control = tight))
  fit <- suppressWarnings(eval(call))
  list(link = link, theta = fit$theta, estimate = unname(coef(fit)), aic = AIC(fit))
})

fit <- lm(y ~ x + site, d, weights = w)
new <- data.frame(x = c(1.5, 5), site = c("a", "B"))
weighted <- c(describe(fit), list(
  confint = unname(confint(fit)), anova = anova(fit)[1:2, "Pr(>F)"],
  confidence = unname(predict(fit, new, interval = "confidence")),
  prediction = unname(predict(fit, new, interval = "prediction", weights = c(2, 3)))
))

recorded <- list(linear = linear, generalised = generalised, thetas = thetas, weighted = weighted)
writeLines(jsonlite::toJSON(recorded, auto_unbox = TRUE, digits = I(11), null = "null", na = "null"), "recorded.json")

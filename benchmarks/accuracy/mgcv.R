# Fits mgcv's adaptive and plain smoothers to each data set named on standard input.
# A data set is float64: n, the count of new x, then x, y and the new x. The answer, beside it, is
# for each smoother the seconds, the noise sd, then the mean and the standard error at the new x.
suppressPackageStartupMessages(library(mgcv))

answer <- function(basis, k, rows, new) {
  k <- min(k, length(unique(rows$x)) - 2)
  start <- proc.time()[["elapsed"]]
  tryCatch({
    formula <- y ~ s(x, bs = basis, k = k)
    fit <- suppressWarnings(
      if (nrow(rows) < 2000) gam(formula, data = rows, method = "REML")
      else bam(formula, data = rows, discrete = TRUE)
    )
    fitted <- predict(fit, new, se.fit = TRUE)
    c(proc.time()[["elapsed"]] - start, sqrt(fit$sig2), fitted$fit, fitted$se.fit)
  }, error = function(error) rep(NaN, 2 + 2 * nrow(new)))
}

input <- file("stdin", "r")
while (length(path <- readLines(input, 1))) {
  values <- readBin(path, "double", file.size(path) / 8)
  n <- values[1]
  rows <- data.frame(x = values[2 + seq_len(n)], y = values[2 + n + seq_len(n)])
  new <- data.frame(x = tail(values, values[2]))
  both <- c(answer("ad", if (n < 2000) 40 else 100, rows, new), answer("cr", 100, rows, new))
  writeBin(unname(both), paste0(path, ".answer"))
  cat("done\n")
  flush(stdout())
}

# Methods of results, other than plot().

print.onescan <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

nobs.onescan <- function(object, ...) object$n

summary.onescan_summary <- function(object, ...) object$columns
summary.onescan_pca <- function(object, ...) object$components
summary.onescan_regression <- function(object, ...) object$coefficients
summary.onescan_selection <- function(object, ...) object$inclusion
summary.onescan_sensitivity <- summary.onescan_selection

coef.onescan_pca <- function(object, ...) object$loadings
coef.onescan_regression <- function(object, ...) object$coefficients[c("estimate", "se")]
coef.onescan_selection <- function(object, ...) object$coefficients

predict.onescan_pca <- function(object, newdata, ...) scores(object, newdata, list(...))

predict.onescan_selection <- function(object, newdata, interval = "none", level = 0.95,
                                      times = NULL, ...) {
  level <- interval_level(interval, level)
  if (!is.null(level) && !is.null(times)) fail("Give `interval` or `times`, not both.")
  scores(object, newdata, list(interval = level, times = times, ...))
}

predict.onescan_regression <- predict.onescan_selection
predict.onescan_groups <- predict.onescan_selection

interval_level <- function(interval, level) {
  if (identical(interval, "none")) return(NULL)
  if (!identical(interval, "prediction")) fail("`interval` must be \"none\" or \"prediction\".")
  if (!is.numeric(level) || !isTRUE(level > 0 & level < 1)) {
    fail("`level` must be between 0 and 1, such as 0.95.")
  }
  level
}

scores <- function(object, newdata, options) {
  if (missing(newdata)) fail("Give `newdata`. A model keeps none of its rows.")
  options <- encode_options(options)
  inputs <- if (inherits(object, "onescan")) object$inputs else attr(object, "inputs")
  data <- encode_data(newdata, if (!is.null(inputs)) needed_columns(inputs, options), is_turned(options))
  found <- run("predict", model = held(object), data = data, options = options)
  if (is.null(found)) return(invisible())
  rows <- found$rows
  places <- attr(rows, "row.names")
  if (is.data.frame(newdata) && found$numbered) {
    # Taken from the data frame itself, kept columns keep their class and every digit.
    for (name in intersect(found$kept, names(newdata))) {
      rows[[name]] <- newdata[places, name, drop = FALSE][[1]]
    }
    attr(rows, "row.names") <- attr(newdata, "row.names")[places]
  } else if (in_memory(newdata) && found$numbered && !is.null(rownames(newdata))) {
    row.names(rows) <- as_row_names(rownames(newdata)[places])
  }
  rows
}

Ops.onescan_summary <- function(e1, e2) {
  summaries <- !missing(e2) && inherits(e1, "onescan_summary") && inherits(e2, "onescan_summary")
  operator <- get(".Generic")
  if (!summaries || !operator %in% c("+", "-")) {
    fail("A summary can only be added to another, or subtracted from one.")
  }
  as_result(run("combine", operator = operator, first = held(e1), second = held(e2)))
}

as.matrix.onescan_summary <- function(x, type = c("cov", "cor", "gamma"), ...) {
  kind <- switch(match.arg(type), cov = "cov", cor = "corr", gamma = "gamma")
  as.matrix(run("matrix", model = held(x), kind = kind))
}

# Values between R and Python, as text, lists and bytes. wire.py is the other end.

seconds_a_day <- 86400
# A text column with more values is no factor, and sorting it in a locale is slow.
most_levels_sorted <- 1e5

# Of a data frame, only the columns in `needed` are copied, if they are all there.
encode_data <- function(data, needed = NULL) {
  if (inherits(data, "onescan")) return(list(saved = data$saved))
  if (is.matrix(data)) data <- as.data.frame(data)
  if (is.data.frame(data)) return(encode_frame(data, needed))
  if (!is.character(data) || !length(data) || anyNA(data)) {
    fail(
      "The data must be a data frame, a matrix, paths, a database's URL or a summary, not ",
      "this ", class(data)[1], "."
    )
  }
  list(location = enc2utf8(unname(data)))
}

encode_frame <- function(data, needed) {
  columns <- as.list(data)
  if (!length(columns)) fail("The data frame has no columns.")
  if (length(needed) && all(needed %in% names(columns))) {
    columns <- columns[names(columns) %in% needed]
  }
  list(
    names = as.list(enc2utf8(names(columns))),
    columns = lapply(unname(columns), encode_column, rows = nrow(data))
  )
}

encode_column <- function(x, rows) {
  doubles <- function(kind, values) list(kind = kind, values = writeBin(as.double(values), raw()))
  if (inherits(x, "POSIXt")) return(doubles("time", as.POSIXct(x)))
  if (!is.atomic(x) || length(unclass(x)) != rows) return(doubles("other", numeric(rows)))
  if (is.factor(x) || is.character(x)) return(encode_factor(x))
  if (inherits(x, "integer64")) return(doubles("integer64", unclass(x)))
  if (inherits(x, "Date")) return(doubles("date", unclass(x) * seconds_a_day))
  if (is.logical(x)) return(doubles("logical", x))
  if (is.numeric(unclass(x))) doubles("number", unclass(x)) else doubles("other", numeric(rows))
}

encode_factor <- function(x) {
  if (!is.factor(x)) {
    x <- as.vector(unclass(x))
    values <- unique(x)
    x <- factor(x, if (length(values) > most_levels_sorted) values else sort(values))
  }
  labels <- enc2utf8(levels(x))
  labels[is.na(labels)] <- "<NA>"
  list(kind = "factor", values = writeBin(as.integer(x), raw()), levels = as.list(labels))
}

encode_options <- function(options) {
  options <- Filter(Negate(is.null), options)
  if (length(options) && (is.null(names(options)) || !all(nzchar(names(options))))) {
    fail("Name each option, as in scale = TRUE.")
  }
  if (at <- anyDuplicated(names(options))) {
    fail("`", names(options)[at], "` is given twice, or is already set by the formula.")
  }
  if (!is.null(options[["weights"]]) && !is.character(options[["weights"]])) {
    fail("`weights` is the name of a column, in quotes. Add the weights to the table first.")
  }
  sapply(names(options), function(name) encode_option(options[[name]], name), simplify = FALSE)
}

encode_option <- function(value, name) {
  if (is.list(value) && !is.null(names(value)) && name %in% c("prior", "model_prior")) {
    return(lapply(value, function(part) if (is.null(names(part))) part else as.list(part)))
  }
  if (!is.atomic(value) || anyNA(value)) {
    fail("`", name, "` must be text, numbers, TRUE or FALSE, with no NA.")
  }
  value <- as.vector(value)
  if (is.character(value)) value <- enc2utf8(value)
  if (length(value) == 1) value else as.list(value)
}

decode <- function(value) {
  if (!is.list(value)) return(value)
  decoded <- switch(value$type,
    list = lapply(value$items, decode),
    table = list2DF(lapply(value$items, decode)),
    text = replace(as_text(value$items), decode(value$gaps), NA),
    number = decode_doubles(value),
    logical = as.logical(decode_doubles(value)),
    date = .Date(decode_doubles(value) / seconds_a_day),
    time = .POSIXct(decode_doubles(value), "UTC")
  )
  if (length(value[["names"]])) names(decoded) <- as_text(value$names)
  if (value$type == "table") row.names(decoded) <- as_row_names(decode(value$rows))
  decoded
}

as_text <- function(items) as.character(unlist(items))

decode_doubles <- function(value) {
  numbers <- readBin(value$bytes, "double", length(value$bytes) / 8)
  replace(numbers, is.nan(numbers), NA)
}

as_row_names <- function(rows) {
  whole <- is.numeric(rows) && !anyNA(rows) && all(rows %% 1 == 0 & abs(rows) < 2^31)
  if (whole && !anyDuplicated(rows)) as.integer(rows) else make.unique(paste(rows))
}

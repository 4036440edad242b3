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
  if (inherits(x, "POSIXt")) x <- as.POSIXct(x)
  if (!is.atomic(x) || length(unclass(x)) != rows) x <- complex(rows)
  missing <- is_missing(x)
  c(encode_values(x, missing), list(missing = as.raw(missing)))
}

# A class may have its own missing values, such as SPSS's 99 for a refusal.
is_missing <- function(x) {
  missing <- as.vector(is.na(x))
  # Until bit64 is loaded, is.na() takes the bits of a negative integer for NaN.
  bits <- inherits(x, "integer64") && identical(missing, as.vector(is.na(unclass(x))))
  missing & !bits
}

encode_values <- function(x, missing) {
  doubles <- function(kind, values) list(kind = kind, values = writeBin(as.double(values), raw()))
  values <- as.vector(unclass(x))
  if (is.factor(x)) return(encode_factor(x))
  if (is.character(values)) return(encode_factor(as_factor(replace(values, missing, NA))))
  if (inherits(x, "integer64")) return(doubles("integer64", values))
  if (inherits(x, "POSIXct")) return(c(doubles("time", values), zone_of(x)))
  if (inherits(x, "Date")) return(doubles("date", values * seconds_a_day))
  if (is.logical(values)) return(doubles("logical", values))
  if (is.numeric(values)) doubles("number", values) else doubles("other", numeric(length(values)))
}

# A condition reads a time in the column's own zone, or else in UTC, and never in the machine's.
zone_of <- function(x) {
  zone <- attr(x, "tzone")[1]
  if (isTRUE(zone %in% setdiff(OlsonNames(), c("UTC", "localtime")))) list(zone = zone)
}

as_factor <- function(text) {
  values <- unique(text)
  factor(text, if (length(values) > most_levels_sorted) values else sort(values))
}

encode_factor <- function(x) {
  codes <- writeBin(as.integer(unclass(x)), raw())
  list(kind = "factor", values = codes, levels = as.list(level_names(x)))
}

# A level that is NA, as from addNA(), is not missing. It needs a name that no other level has.
level_names <- function(x) {
  names <- enc2utf8(levels(x))
  unused <- make.unique(c(names[!is.na(names)], "<NA>"))
  replace(names, is.na(names), unused[length(unused)])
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
  value <- if (inherits(value, "integer64")) as.character(value) else as.vector(value)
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
  whole <- is.numeric(rows) && all(rows %% 1 == 0, na.rm = TRUE)
  if (whole && !anyNA(rows) && !anyDuplicated(rows) && all(abs(rows) < 2^31)) {
    return(as.integer(rows))
  }
  # paste() would write an id as 1e+11.
  make.unique(if (whole) sprintf("%.0f", rows) else paste(rows))
}

\name{onescan_save}
\alias{onescan_save}
\alias{onescan_load}
\title{Share a Result with Python and the Command Line}
\description{
  Write and read onescan's own format. Within R, \code{\link{saveRDS}} works as well.
}
\usage{
onescan_save(object, path)
onescan_load(path)
}
\arguments{
  \item{object}{A summary or a fitted model.}
  \item{path}{The file.}
}
\value{\code{onescan_save} returns \code{path}, invisibly, and \code{onescan_load} the result.}
\examples{
if (nzchar(Sys.getenv("RETICULATE_PYTHON"))) {
  path <- tempfile(fileext = ".onescan")
  onescan_save(onescan_summarize(mtcars), path)
  onescan_load(path)
}
}

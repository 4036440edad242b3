# The tests need a Python that has onescan, which r/check names.
if (nzchar(Sys.getenv("RETICULATE_PYTHON"))) tinytest::test_package("onescan", verbose = 0)

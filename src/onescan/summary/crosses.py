"""Each candidate's cross-products with a few given columns: what screening needs, in O(p)."""


class Crosses:
    pass

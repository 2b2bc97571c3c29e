"""Listing the items of a data set, and their labels, from each way of laying it out."""

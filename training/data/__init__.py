"""From a data set on disk to the arrays that training reads."""

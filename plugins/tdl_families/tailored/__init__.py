"""The default family: a tree of mixtures, grown by EM and then tailored by gradient descent."""

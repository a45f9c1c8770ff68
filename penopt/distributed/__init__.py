"""Problems on data that does not fit in memory."""

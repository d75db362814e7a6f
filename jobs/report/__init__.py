"""`strainlake report`: one page on a lake, made of queries and figures of their rows."""

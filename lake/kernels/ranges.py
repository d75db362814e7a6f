"""Types for the fields of rules, with the values that a user may set. Other numbers start at 0."""

import math
from typing import Annotated

Share = Annotated[float, (0, 1)]
Positive = Annotated[int, (1, math.inf)]
Folder = Annotated[str, "a path on each worker"]

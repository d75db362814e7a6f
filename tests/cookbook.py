import re
import shlex
from pathlib import Path


def recipes(paper, opened, strainlake):
    """Run the commands under one paper's heading in the cookbook, and give its queries."""
    page = (Path(__file__).parents[1] / "docs/cookbook.md").read_text()
    (section,) = (part for part in page.split("\n## ") if part.startswith(paper))
    for line in re.findall(r"^strainlake (add model .*|refresh)$", section, re.M):
        process = strainlake("--lake", opened.uri, *shlex.split(line))
        assert process.returncode == 0, process.stderr
    queries = re.findall(r"```sql\n(.*?)```", section, re.S)
    assert queries
    return queries

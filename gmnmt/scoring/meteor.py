"""METEOR 1.5 (Denkowski and Lavie 2014), by its official jar and by nothing else."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gmnmt.errors import InputError
from gmnmt.files import write_lines
from gmnmt.scoring.protocol import References


def meteor(hypotheses: Sequence[str], references: References, folder: Path, language: str) -> float:
    jar = folder / "meteor-1.5.jar"
    if not jar.is_file():
        raise InputError(f"{folder} has no meteor-1.5.jar: see www.cs.cmu.edu/~alavie/METEOR")
    if not shutil.which("java"):
        raise InputError("METEOR needs java on the PATH")
    most = max(map(len, references))
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "hypotheses"), Path(scratch, "references")
        write_lines(files[0], hypotheses)
        # The jar wants equally many references for all; a repeated one changes nothing.
        write_lines(files[1], (own[n % len(own)] for own in references for n in range(most)))
        options = ["-l", "cz" if language == "cs" else language, "-r", str(most), "-norm"]
        command = ["java", "-Xmx2G", "-jar", str(jar), *map(str, files), *options]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if not (score := re.search(r"^Final score:\s+(\S+)", done.stdout, re.MULTILINE)):
        cause = done.stderr.strip().partition("\n")[0]
        raise InputError(f"METEOR gave no score for the language {language}: {cause}")
    return round(100 * float(score[1]), 2)

import subprocess
import sys

COREAD = [sys.executable, "-m", "node"]


def coread(*arguments, check=True, **options):
    """Run the command as a user would."""
    done = subprocess.run(
        [*COREAD, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done

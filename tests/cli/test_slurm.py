"""The SLURM launcher, against scripts that stand in for the cluster's commands."""

import os
from pathlib import Path

import pytest
from support import cli, make_embeddings, quick_settings

# Accepts an array of jobs, and leaves for the first what submitit leaves when a job has run out of time.
TIMED_OUT = """#!/bin/sh
folder=$(dirname "$(sed -n 's/^#SBATCH --output=//p' "$1")" | sed 's/%A_%a/7_0/')
mkdir -p "$folder"
echo "slurmstepd: JOB 7_0 CANCELLED DUE TO TIME LIMIT" >"$folder/7_0_0_log.err"
echo "Submitted batch job 7"
"""
REFUSED = """#!/bin/sh
cp "$1" submitted.sh
echo "sbatch: error: invalid partition specified: gpu" >&2
exit 1
"""


@pytest.fixture
def submit(monkeypatch):
    def sweep(sbatch, *settings):
        commands = {
            "sbatch": sbatch,
            "srun": "#!/bin/sh\n",
            "sacct": "#!/bin/sh\nprintf 'JobID|State\\n7_0|TIMEOUT\\n'\n",
        }
        Path("bin").mkdir(exist_ok=True)
        for name, script in commands.items():
            Path("bin", name).write_text(script)
            Path("bin", name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setattr("submitit.core.core.Job._results_timeout_s", 0)
        typed = quick_settings(make_embeddings(), "model=mcca", "seed=0,1", *settings)
        return cli("train", "-m", "hydra/launcher=slurm", *typed, "output_dir=sweep")

    return sweep


@pytest.mark.parametrize(
    ("sbatch", "cause"), [(REFUSED, "invalid partition"), (TIMED_OUT, "TIMEOUT")], ids=["no", "late"]
)
def test_a_refused_or_timed_out_submission_gets_a_plain_error_and_a_summary(submit, sbatch, cause):
    outcome = submit(sbatch)
    assert outcome.status == 1 and cause in outcome.err and "Traceback" not in outcome.err
    assert "No job started" in outcome.out and Path("sweep/report.html").exists()


def test_the_request_follows_the_trainer_and_the_device(submit):
    submit(REFUSED, "trainer.devices=4")
    script = Path("submitted.sh").read_text()
    assert "--gpus-per-node=4" in script and "--ntasks-per-node=4" in script
    submit(REFUSED, "device=cpu")
    script = Path("submitted.sh").read_text()
    assert "--gpus" not in script and "--ntasks-per-node=1" in script

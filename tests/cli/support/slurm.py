"""A real two-node Slurm on this machine's loopback interface. Its GPUs are placeholders that only Slurm counts."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import PROGRAM, ROOT

# A folder from scripts/unpack-slurm, to use in place of the system's Slurm.
UNPACKED = ROOT / os.environ["RANKFOLD_SLURM"] if os.environ.get("RANKFOLD_SLURM") else None
PROGRAMS = ["mungekey", "munged", "slurmctld", "slurmd", "sbatch"]

CONFIGURATION = """
ClusterName=local
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
TmpFS={folder}/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=48 Gres=gpu:4
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=48 Gres=gpu:4
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        host = socket.gethostname().split(".")[0]
        self.settings = CONFIGURATION.format(folder=folder, host=host, ports=free_ports(3))
        self.environment = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{UNPACKED}/programs:{os.environ['PATH']}" if UNPACKED else os.environ["PATH"],
            "RANKFOLD": str(PROGRAM),
            "RANKFOLD_LAUNCH": str(ROOT / "jobs/launch"),
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_btl_tcp_if_include": "lo",
            "OMPI_MCA_oob_tcp_if_include": "lo",
            # Slurm's CPUs are made up, so a rank that waits must leave the real ones to the others.
            "OMPI_MCA_mpi_yield_when_idle": "1",
        }

    def ask(self, *line, cwd=None, env=None):
        env = os.environ | self.environment | (env or {})
        return subprocess.check_output(list(map(str, line)), cwd=cwd, env=env, text=True, timeout=120).strip()

    def without_pmix(self):
        """The environment of a user whose srun has every plugin but that one."""
        configuration = self.folder / "without-pmix.conf"
        plugins = self.folder / "plugins"
        path = self.environment["PATH"]
        if not plugins.exists():
            plugins.mkdir()
            installed = re.search(r"^PluginDir += (.+)", self.ask("scontrol", "show", "config"), re.MULTILINE)[1]
            for plugin in Path(installed).glob("*.so"):
                if not plugin.name.startswith("mpi_pmix"):
                    (plugins / plugin.name).symlink_to(plugin)
            configuration.write_text(f"{self.settings}PluginDir={plugins}\n")
            # Slurm resets SLURM_CONF in a job, so the setting must travel with the program.
            write_script(plugins / "srun", f'SLURM_CONF={configuration} exec {shutil.which("srun", path=path)} "$@"')
        return {"PATH": f"{plugins}:{path}"}

    def submit(self, folder, script, *arguments, options=(), env=None):
        line = ["sbatch", "--parsable", "--output=log-%a.txt", "--error=errors.txt", *options]
        return self.ask(*line, ROOT / "jobs" / script, *arguments, cwd=folder, env=env)

    def field(self, job, name):
        """One value for each task of the job."""
        return self.ask("squeue", "--noheader", "--states=all", "--jobs", job, f"--Format={name}").split()

    def wait(self, job):
        eventually(lambda: set(self.field(job, "State")) <= {"COMPLETED", "FAILED", "CANCELLED"})
        return set(self.field(job, "State"))


@contextmanager
def running_cluster(folder):
    cluster = Cluster(folder)
    (folder / "slurm.conf").write_text(cluster.settings + (f"PluginDir={UNPACKED}/plugins\n" if UNPACKED else ""))
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-3]\n")
    for name in ("state", "n1", "n2"):
        (folder / name).mkdir()
    for gpu in range(4):
        (folder / f"gpu{gpu}").symlink_to("/dev/null")
    # Later releases would make cgroups through systemd. Earlier ones do not know this value.
    release = cluster.ask(UNPACKED / "programs/sinfo" if UNPACKED else "sinfo", "--version")
    if int(re.search(r"\d+", release)[0]) >= 24:
        (folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
    subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key"], check=True)

    with ExitStack() as stack:

        def start(*line):
            log = stack.enter_context(open(folder / "daemons.log", "a"))
            daemon = subprocess.Popen(line, env=os.environ | cluster.environment, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        files = [f"--{option}-file={folder}/munge.{option}" for option in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.sock", *files)
        eventually((folder / "munge.sock").exists)
        start("slurmctld", "-D")
        for node in ("n1", "n2"):
            start("slurmd", "-D", "-N", node, "-d", shutil.which("slurmstepd", path=cluster.environment["PATH"]))
        eventually(lambda: cluster.ask("sinfo", "--noheader", "--Node", "--format=%t").split() == ["idle", "idle"])
        try:
            yield cluster
        finally:
            cluster.ask("scancel", "--partition=main")
            eventually(lambda: not cluster.ask("squeue", "--noheader"))

#!/usr/bin/env python3
"""Runs one block job on a qemu-storage-daemon, for --during or --snapshot-cmd.

    qemu-job.py QMP_SOCKET mirror    copy the export to a new raw file, and pivot to that
    qemu-job.py QMP_SOCKET active    the same, with each write waiting for both copies
    qemu-job.py QMP_SOCKET stream    put a qcow2 overlay on it, and copy all the rest into that
    qemu-job.py QMP_SOCKET commit    put a qcow2 overlay on it, and commit that again
    qemu-job.py QMP_SOCKET backup    copy it as it is now, and print the copy's path

The daemon has one export. New files go beside its image.
"""
import json
import os
import socket
import subprocess
import sys
import time

address, job = sys.argv[1:]
link = socket.socket(socket.AF_UNIX)
link.connect(address)
replies = map(json.loads, link.makefile())


def qmp(command, arguments=None):
    link.sendall(json.dumps({"execute": command, "arguments": arguments or {}}).encode())
    for reply in replies:
        if "error" in reply:
            sys.exit(f"{command}: {reply['error']['desc']}")
        if "return" in reply:
            return reply["return"]
    sys.exit(f"{command}: the daemon has gone")


def add_image(driver, **options):
    subprocess.run(["qemu-img", "create", "-q", "-f", driver, path, str(volume["image"]["virtual-size"])], check=True)
    file = {"driver": "file", "filename": path}
    qmp("blockdev-add", {"driver": driver, "node-name": new, "file": file, "discard": "unmap", **options})


def await_job(*statuses):
    while (state := qmp("query-jobs")[0])["status"] not in statuses:
        time.sleep(0.005)
    return state


def run_job(command, arguments):
    qmp(command, {"job-id": job, "auto-dismiss": False, **arguments})
    if await_job("ready", "concluded")["status"] == "ready":
        qmp("job-complete", {"id": job})
    state = await_job("concluded")
    qmp("job-dismiss", {"id": job})
    if "error" in state:
        sys.exit(f"{command}: {state['error']}")


qmp("qmp_capabilities")
node = qmp("query-block-exports")[0]["node-name"]
volume = next(n for n in qmp("query-named-block-nodes") if n["node-name"] == node)
new = f"{job}{time.time_ns()}"
path = os.path.abspath(os.path.join(os.path.dirname(volume["file"]), new + ".img"))

if job in ("mirror", "active", "stream"):
    if job == "stream":
        add_image("qcow2", backing=None)
        qmp("blockdev-snapshot", {"node": node, "overlay": new})
        run_job("block-stream", {"device": new})
    else:
        add_image("raw")
        mode = "write-blocking" if job == "active" else "background"
        run_job("blockdev-mirror", {"device": node, "target": new, "sync": "full", "copy-mode": mode})
    qmp("blockdev-del", {"node-name": node})
    if node.startswith(job):
        os.remove(volume["file"])
elif job == "commit":
    add_image("qcow2", backing=None)
    qmp("blockdev-snapshot", {"node": node, "overlay": new})
    time.sleep(0.1)
    run_job("block-commit", {"device": new})
    qmp("blockdev-del", {"node-name": new})
    os.remove(path)
elif job == "backup":
    add_image("raw")
    run_job("blockdev-backup", {"device": node, "target": new, "sync": "full"})
    qmp("blockdev-del", {"node-name": new})
    print(path)
else:
    sys.exit(__doc__)

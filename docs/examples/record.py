"""A whole recorder in another language: it writes two blocks of a scratch file, reads them back, and logs it.

    python record.py example.arrows.zst && stampede check example.arrows.zst
"""
import io, json, os, struct, sys, tempfile, time
import pyarrow as pa
import zstandard

CALL, OK, BATCH, END = 1, 2, 254, 255
READ, WRITE = 1, 2
BLOCK_BYTES = 4096

run = pa.struct([("content", pa.uint8()), ("count", pa.uint32()), ("value", pa.uint64()), ("other", pa.uint64())])
schema = pa.schema(
    [("phase", pa.uint8()), ("op", pa.uint8()), ("flags", pa.uint8()), ("delay_ns", pa.int64()),
     ("client", pa.uint32()), ("back", pa.uint64()), ("block", pa.uint64()), ("count", pa.uint32()),
     ("value", pa.uint64()), ("seen", pa.list_(run))]
    + [(name, pa.string()) for name in ("key", "data", "expect", "code", "text")],
    metadata={
        "stampede.version": "1",
        "stampede.header": json.dumps({"model": "block", "device": {"block_bytes": BLOCK_BYTES}}),
    },
)
EMPTY = {f.name: "" if f.type == pa.string() else [] if f.name == "seen" else 0 for f in schema}


class Log:
    def __init__(self, file):
        self.file, self.content = file, io.BytesIO()
        self.stream = pa.ipc.new_stream(self.content, schema)
        self.rows, self.written, self.calls, self.then = [], 0, 0, time.monotonic_ns()

    def add(self, **row):
        now = time.monotonic_ns()
        self.rows.append(dict(row, delay_ns=now - self.then))
        self.then = now

    def call(self, **row):
        self.add(phase=CALL, **row)
        self.calls += 1
        return self.calls - 1

    def ok(self, number, **row):
        self.add(phase=OK, back=self.calls - 1 - number, **row)

    def flush(self, last=False):
        rows = [dict(phase=BATCH, value=self.written)] + self.rows
        self.written, self.rows = self.written + len(self.rows), []
        if last:
            rows.append(dict(phase=END, value=self.written))
        self.stream.write_batch(pa.RecordBatch.from_pylist([EMPTY | row for row in rows], schema))
        if last:
            self.stream.close()
        self.file.write(zstandard.ZstdCompressor(write_checksum=True).compress(self.content.getvalue()))
        self.content.seek(0)
        self.content.truncate()


with open(sys.argv[1], "xb") as file, tempfile.TemporaryFile() as device:
    log = Log(file)
    for block in range(2):
        stamp = block + 1
        number = log.call(op=WRITE, block=block, count=1, value=stamp)
        os.pwrite(device.fileno(), struct.pack("<Q", stamp) * (BLOCK_BYTES // 8), block * BLOCK_BYTES)
        log.ok(number)
    log.flush()
    for block in range(2):
        number = log.call(op=READ, block=block, count=1)
        (stamp,) = struct.unpack_from("<Q", os.pread(device.fileno(), BLOCK_BYTES, block * BLOCK_BYTES))
        log.ok(number, seen=[dict(content=0, count=1, value=stamp, other=0)])
    log.flush(last=True)

"""A loopback stand-in for LangSmith, which the real SDK talks to over HTTP.

It enforces the rules that the service is known to have. Where its behaviour is not known, `Reading` picks one.
`python -m support.langsmith_server SECONDS` serves with that delay per request, and prints its URL.
"""

import contextlib
import gzip
import io
import json
import re
import socket
import sys
import threading
import time
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import msgspec
import zstandard

API_KEY = "lsv2_pt_loopback_only"
TENANT = "7e4a4700-0000-4000-8000-000000000001"
RUN_TYPES = {"tool", "chain", "llm", "retriever", "embedding", "prompt", "parser"}
BATCH_ITEMS, BATCH_BYTES = 100, 20_971_520
DAY = timedelta(days=1)


@dataclass(frozen=True)
class Reading:
    """One answer to each open question about the hosted service."""

    resent_feedback: str = "conflict"  # or "overwrite", or "duplicate"
    delete_takes_all_copies: bool = True
    conflict_spoils_batch: bool = True  # for runs, feedback and examples alike
    closed_is_final: bool = False  # a closed experiment takes no runs, no feedback and no second closing
    counts_batch_items: bool = False
    drops_early_feedback: bool = False  # accepted, but lost if its run has not arrived
    has_feedback_stats: bool = True
    compresses: bool = True
    has_info: bool = True


@dataclass
class Fault:
    """`how` is a status, "drop" (hang up unread), "lose reply" (act, then hang up), "swallow" (202 and forget),
    "page" (answer with HTML), or a function that is called after acting and before replying."""

    request: str
    how: object
    times: float
    after: int


@dataclass
class Request:
    line: str
    headers: dict
    query: dict
    body: bytes

    def one(self, name, default=None):
        return self.query.get(name, [default])[0]

    def json(self):
        return decode(self.body)

    def page(self, items):
        offset, limit = int(self.one("offset", 0)), int(self.one("limit", 100))
        require(limit <= 100, 422, "limit is at most 100")
        return items[offset : offset + limit]

    def parts(self, need_lengths=False):
        """Multipart `NAME` and `NAME.field` parts, put together as {NAME: record}."""
        boundary = self.headers["content-type"].split("boundary=")[1].encode()
        records = defaultdict(dict)
        for part in self.body.split(b"--" + boundary)[1:-1]:
            head, _, content = part[:-2].partition(b"\r\n\r\n")
            require(b"Content-Type: " in head, 422, "a part has no content type")
            length = re.search(rb"(?:Content-Length: |length=)(\d+)", head)
            require(not need_lengths or (length and int(length[1]) == len(content)), 422, "wrong part length")
            name = re.search(rb'name="((?:\w+\.)?[0-9a-f-]{36})(?:\.(\w+))?"', head)
            require(name, 422, "a part is not named after a UUID")
            value = decode(content)
            records[name[1].decode()].update({name[2].decode(): value} if name[2] else value)
        return records


class Refused(Exception):
    pass


def require(condition, status, detail):
    if not condition:
        raise Refused(status, detail)


def decode(data):
    try:
        return msgspec.json.decode(data)
    except ValueError as error:
        raise Refused(422, f"invalid JSON: {error}") from None


def moment(text):
    parsed = datetime.fromisoformat(text)
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def status_of(run):
    return "ERROR" if run.get("error") else "SUCCESS" if run.get("end_time") else "PENDING"


def matches(run, expression):
    """A small part of the filter language: `name:X`, `status:X` and `tags:X`, joined by AND."""
    known = {"name": [run.get("name")], "status": [status_of(run).lower()], "tags": run.get("tags") or ()}
    terms = [term.partition(":") for term in expression.split(" AND ")]
    require(all(field in known for field, _, _ in terms), 400, "invalid filter")
    return all(value in known[field] for field, _, value in terms)


ROUTES = []


def route(pattern):
    def register(function):
        ROUTES.append((re.compile(pattern.replace("{}", "([0-9a-f-]{36})")), function))
        return function

    return register


class LangSmithServer:
    def __init__(self, reading=None, *, delay=0.0, lag=0.0, keep_requests=True):
        self.reading, self.delay, self.keep_requests = reading or Reading(), delay, keep_requests
        self.lag = lag  # how long runs and feedback stay invisible to reads
        self.skew = timedelta()  # added to the clock
        self.needs_workspace = False
        self.largest_page = 1000  # of runs; a short page need not be the last
        self.denied = set()  # permissions that the key lacks
        self.datasets, self.projects, self.runs = {}, {}, {}
        self.history = {}  # example id -> its versions; a deleted one ends in a tombstone
        self.feedback = defaultdict(list)  # id -> its copies
        self.tags = {}
        self.requests, self.faults, self.refusals = [], [], []
        self.received = Counter()  # how often each run or feedback id was sent
        self.lock = threading.RLock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.env = {"LANGSMITH_ENDPOINT": self.url, "LANGSMITH_API_KEY": API_KEY}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    # For tests

    def client(self, **options):
        """A real client whose own retries do not pause."""
        from langsmith import Client
        from urllib3 import Retry

        statuses = [408, 425, 429, 500, 502, 503, 504]
        retry = Retry(3, status_forcelist=statuses, allowed_methods=None, raise_on_status=False)
        return Client(**{"api_url": self.url, "api_key": API_KEY, "retry_config": retry, **options})

    def fail(self, request, how, times=1, after=0):
        """Spoil the requests whose "METHOD /path" matches, once `after` of them have gone through."""
        self.faults.append(Fault(request, how, times, after))

    def examples(self, dataset_id=None, as_of=None):
        found = []
        for versions in self.history.values():
            known = [version for version in versions if as_of is None or moment(version["modified_at"]) <= as_of]
            if known and not known[-1].get("deleted") and dataset_id in (None, known[-1]["dataset_id"]):
                found.append(known[-1])
        return found

    def experiments(self):
        return [project for project in self.projects.values() if project.get("reference_dataset_id")]

    def runs_of(self, project, roots=False):
        runs = [run for run in self.runs.values() if run["session_id"] == project["id"]]
        return [run for run in runs if not (roots and run.get("parent_run_id"))]

    def feedback_of(self, project):
        return [item for copies in self.feedback.values() for item in copies if item["session_id"] == project["id"]]

    def writes(self):
        return [sent.line for sent in self.requests if not sent.line.startswith("GET") and "query" not in sent.line]

    def everything_received(self):
        return b"\n".join(sent.line.encode() + repr(sent.query).encode() + sent.body for sent in self.requests).decode()

    # Serving

    def now(self):
        return datetime.now(UTC) + self.skew

    def fault_for(self, request):
        with self.lock:
            if self.keep_requests:
                self.requests.append(request)
            for fault in self.faults:
                if fault.times > 0 and re.search(fault.request, request.line):
                    fault.after -= 1
                    if fault.after < 0:
                        fault.times -= 1
                        return fault.how
        return None

    def answer(self, request):
        try:
            if request.line != "GET /info":
                require(request.headers.get("x-api-key") == API_KEY, 401, "Invalid token")
                if self.needs_workspace and request.headers.get("x-tenant-id") != TENANT:
                    return 403, {"error": "org_scoped_key_requires_workspace"}
            for pattern, function in ROUTES:
                if match := pattern.fullmatch(request.line):
                    with self.lock:
                        return 202 if "multipart" in request.line else 200, function(self, request, *match.groups())
            raise Refused(404, "no such route")
        except Refused as refusal:
            self.refusals.append((request.line, *refusal.args))
            return refusal.args[0], {"detail": refusal.args[1]}

    def _need(self, permission):
        detail = f"Permission denied, you do not have the required permission {permission}"
        require(permission not in self.denied, 403, detail)

    def _visible(self, record):
        return record["_stored"] + self.lag <= time.monotonic()

    @route("GET /info")
    def _info(self, request):
        require(self.reading.has_info, 404, "no such route")
        flags = {"dataset_examples_multipart_enabled": True, "zstd_compression_enabled": self.reading.compresses}
        flags["sdb_query_enabled"] = True  # so that the SDK loads an experiment's runs by time
        batches = {
            "use_multipart_endpoint": True,
            "scale_up_qsize_trigger": 1000,
            "scale_up_nthreads_limit": 16,
            "scale_down_nempty_trigger": 4,
            "size_limit": BATCH_ITEMS,
            "size_limit_bytes": BATCH_BYTES,
        }
        return {"version": "0.18.0", "instance_flags": flags, "batch_ingest_config": batches}

    @route("GET /counts")
    def _counts(self, request):
        """Not LangSmith's: lets another process see what arrived."""
        traces = sum(not run.get("parent_run_id") for run in self.runs.values())
        return {"traces": traces, "feedback": sum(map(len, self.feedback.values()))}

    # Datasets and examples

    def _dataset(self, dataset_id):
        require(dataset_id in self.datasets, 404, "dataset not found")
        return self.datasets[dataset_id]

    @route("GET /datasets")
    def _list_datasets(self, request):
        found = [dataset for dataset in self.datasets.values() if request.one("name") in (None, dataset["name"])]
        return [self._read_dataset(request, dataset["id"]) for dataset in request.page(found)]

    @route("GET /datasets/{}")
    def _read_dataset(self, request, dataset_id):
        return {**self._dataset(dataset_id), "example_count": len(self._listing(dataset_id, None))}

    @route("POST /datasets")
    def _create_dataset(self, request):
        body = request.json()
        require(all(dataset["name"] != body["name"] for dataset in self.datasets.values()), 409, "name is taken")
        dataset = {**body, "id": str(uuid.uuid4()), "created_at": self.now().isoformat()}
        self.datasets[dataset["id"]] = dataset
        self.tags[dataset["id"]] = {}
        return dataset

    def _as_of(self, dataset_id, version):
        if version in (None, "latest"):
            return None
        try:
            return moment(self.tags[dataset_id].get(version, version))
        except ValueError:
            raise Refused(404, "version not found") from None

    @route("GET /datasets/{}/version")
    def _version(self, request, dataset_id):
        self._dataset(dataset_id)
        as_of = self._as_of(dataset_id, request.one("tag") or request.one("as_of"))
        times = {v["modified_at"] for vs in self.history.values() for v in vs if v["dataset_id"] == dataset_id}
        times = [text for text in times if as_of is None or moment(text) <= as_of]
        require(times, 404, "version not found")
        return {"as_of": max(times, key=moment)}

    @route("PUT /datasets/{}/tags")
    def _tag(self, request, dataset_id):
        body = request.json()
        self.tags[dataset_id][body["tag"]] = body["as_of"]
        return {"as_of": body["as_of"], "tags": [body["tag"]]}

    @route("GET /datasets/{}/splits")
    def _splits(self, request, dataset_id):
        examples = self._listing(dataset_id, self._as_of(dataset_id, request.one("as_of")))
        return sorted({split for example in examples for split in example["metadata"]["dataset_split"]})

    _listed = (None, None)

    def _listing(self, dataset_id, as_of):
        """Remembered until the next write, so that paging costs the stand-in little."""
        if self._listed[0] != (dataset_id, as_of):
            self._listed = (dataset_id, as_of), sorted(self.examples(dataset_id, as_of), key=lambda e: e["id"])
        return self._listed[1]

    @route("GET /examples")
    def _list_examples(self, request):
        dataset_id = request.one("dataset")
        examples = self._listing(dataset_id, self._as_of(dataset_id, request.one("as_of")))
        if wanted := set(request.query.get("splits", ())):  # an unknown split is ignored, not refused
            examples = [e for e in examples if wanted & set(e["metadata"]["dataset_split"])] or examples
        if wanted := set(request.query.get("id", ())):
            examples = [example for example in examples if example["id"] in wanted]
        if request.one("order") != "id":
            examples = sorted(examples, key=lambda example: example["modified_at"], reverse=True)
        return request.page(examples)

    def _put_example(self, example_id, fields, now):
        old = self.history.setdefault(example_id, [])[-1:] or [{"created_at": now, "outputs": None, "metadata": {}}]
        new = {**old[0], **{key: value for key, value in fields.items() if value is not None}}
        split = new.pop("split", None) or new["metadata"].get("dataset_split", "base")
        metadata = {**new["metadata"], "dataset_split": [split] if isinstance(split, str) else split}
        self.history[example_id].append({**new, "id": example_id, "metadata": metadata, "modified_at": now})
        self._listed = (None, None)

    def _add_examples(self, dataset_id, examples):
        self._dataset(dataset_id)
        taken, now = examples.keys() & self.history.keys(), self.now().isoformat()
        require(not (taken and self.reading.conflict_spoils_batch), 409, "example already exists")
        for example_id, fields in examples.items():
            if example_id not in taken:
                self._put_example(example_id, {"inputs": {}, **fields, "dataset_id": dataset_id}, now)
        require(not taken, 409, "example already exists")
        return {"count": len(examples), "example_ids": list(examples), "as_of": now}

    def _change_examples(self, dataset_id, examples):
        for example_id in examples:
            latest = self.history.get(example_id, [{"deleted": True}])[-1]
            require(not latest.get("deleted"), 404, "example not found")
            require(dataset_id in (None, latest["dataset_id"]), 409, "example is in another dataset")
        now = self.now().isoformat()
        for example_id, fields in examples.items():
            self._put_example(example_id, fields, now)
        return {"count": len(examples), "example_ids": list(examples), "as_of": now}

    @route("POST (?:/v1)?/platform/datasets/{}/examples")
    def _create_examples(self, request, dataset_id):
        return self._add_examples(dataset_id, request.parts())

    @route("PATCH (?:/v1)?/platform/datasets/{}/examples")
    def _update_examples(self, request, dataset_id):
        return self._change_examples(dataset_id, request.parts())

    @route("POST /examples/bulk")
    def _create_examples_in_bulk(self, request):
        examples = {example["id"]: example for example in request.json()}
        self._add_examples(request.json()[0]["dataset_id"], examples)
        return [self.history[example_id][-1] for example_id in examples]

    @route("PATCH /examples/bulk")
    def _update_examples_in_bulk(self, request):
        return self._change_examples(None, {example["id"]: example for example in request.json()})

    @route("DELETE /examples/{}")
    def _delete_example(self, request, example_id):
        return self._change_examples(None, {example_id: {"deleted": True}})

    # Projects

    def _project(self, project_id):
        require(project_id in self.projects, 404, "project not found")
        return self.projects[project_id]

    def _add_project(self, fields):
        blank = {"id": str(uuid.uuid4()), "reference_dataset_id": None, "end_time": None}
        project = {**blank, **fields, "tenant_id": TENANT, "start_time": self.now().isoformat()}
        self.projects[project["id"]] = project
        return project

    def _named(self, name):
        return [project for project in self.projects.values() if name in (None, project["name"])]

    def _check_open(self, project):
        require(not (project["end_time"] and self.reading.closed_is_final), 409, "the experiment has ended")

    @route("GET /sessions")
    def _list_projects(self, request):
        return request.page(self._named(request.one("name")))

    @route("GET /sessions/{}")
    def _read_project(self, request, project_id):
        return self._project(project_id)

    @route("POST /sessions")
    def _create_project(self, request):
        self._need("projects:create")
        body = request.json()
        require(not self._named(body["name"]), 409, "name is taken")
        if body.get("reference_dataset_id"):
            require(re.fullmatch("[0-9a-f-]{36}", body["reference_dataset_id"]), 422, "not a UUID")
            self._dataset(body["reference_dataset_id"])
        return self._add_project(body)

    @route("PATCH /sessions/{}")
    def _update_project(self, request, project_id):
        project = self._project(project_id)
        self._check_open(project)
        project.update({key: value for key, value in request.json().items() if value is not None})
        return project

    @route("DELETE /sessions/{}")
    def _delete_project(self, request, project_id):
        self._need("projects:delete")
        project = self._project(project_id)
        for run in self.runs_of(project):
            del self.runs[run["id"]]
        for item in self.feedback_of(project):
            self.feedback.pop(item["id"], None)
        del self.projects[project_id]
        return {}

    @route("POST /datasets/comparative")
    def _create_comparison(self, request):
        now = self.now().isoformat()
        return {**request.json(), "tenant_id": TENANT, "created_at": now, "modified_at": now}

    # Runs

    def _check_run(self, run, is_new):
        segments = run["dotted_order"].split(".")
        require(all(re.fullmatch(r"\d{8}T\d{12}Z[0-9a-f-]{36}", s) for s in segments), 400, "malformed dotted_order")
        ids = [segment[-36:] for segment in segments]
        require(ids[0] == run["trace_id"] and ids[-1] == run["id"], 400, "dotted_order disagrees with the ids")
        if run.get("start_time"):
            require(abs(moment(run["start_time"]) - self.now()) <= DAY, 422, "start_time is not within 24 hours")
        for name, kind in (("inputs", dict), ("outputs", dict), ("error", str)):
            require(isinstance(run.get(name), kind | None), 422, f"{name} is not a {kind.__name__}")
        if is_new:
            require(run.get("parent_run_id") == [None, *ids][-2], 400, "dotted_order disagrees with the parent")
            require(f"{moment(run['start_time']):%Y%m%dT%H%M%S%fZ}" == segments[-1][:22], 400, "wrong time")
            require(run.get("run_type") in RUN_TYPES, 422, "invalid run_type")
            require(run.get("name"), 422, "a run needs a name")
            example_id = run.get("reference_example_id")
            require(example_id is None or example_id in self.history, 422, "unknown example")
            if run.get("session_id"):
                self._check_open(self._project(run["session_id"]))

    def _store_run(self, run, is_new):
        stored = self.runs.setdefault(run["id"], {"_stored": time.monotonic()})
        fields = {key: value for key, value in run.items() if value is not None}
        stored.update({**fields, **stored} if is_new else {**fields, "_patched": True})  # a patch may overtake
        if "session_id" not in stored:
            name = run.get("session_name") or "default"
            stored["session_id"] = (self._named(name) or [self._add_project({"name": name})])[0]["id"]

    def _ingest(self, posts=(), patches=(), feedback=()):
        self.received.update(item["id"] for item in (*posts, *feedback))
        count = len(posts) + len(patches) + len(feedback)
        require(count <= BATCH_ITEMS or not self.reading.counts_batch_items, 422, "too many items")
        for runs, is_new in ((posts, True), (patches, False)):
            for run in runs:
                self._check_run(run, is_new)
        for item in feedback:
            self._check_feedback(item)
        taken = {run["id"] for run in posts if self.runs.get(run["id"], {}).get("run_type")}
        taken |= {run["id"] for run in patches if self.runs.get(run["id"], {}).get("_patched")}
        if self.reading.resent_feedback == "conflict":
            taken |= {item["id"] for item in feedback if self.feedback.get(item["id"])}
        require(not (taken and self.reading.conflict_spoils_batch), 409, "payload already received")
        for runs, is_new in ((posts, True), (patches, False)):
            for run in runs:
                if run["id"] not in taken:
                    self._store_run(run, is_new)
        for item in feedback:
            if item["id"] not in taken:
                self._store_feedback(item)
        require(not taken, 409, "payload already received")
        return {}

    @route("POST /runs/multipart")
    def _multipart(self, request):
        require(len(request.body) <= BATCH_BYTES, 413, "the request is too large")
        sent = {"post": [], "patch": [], "feedback": []}
        for name, record in request.parts(need_lengths=True).items():
            sent[name.split(".")[0]].append(record)
        require(all(item.get("trace_id") for item in sent["feedback"]), 422, "feedback needs a trace_id")
        return self._ingest(*sent.values())

    @route("POST /runs")
    def _create_run(self, request):
        return self._ingest(posts=[request.json()])

    @route("POST /api/v2/runs/query")
    def _query(self, request):
        body = request.json()
        size, offset = body.get("page_size", 100), int(body.get("cursor", 0))
        require(1 <= size <= 1000, 400, "page_size is from 1 to 1000")
        earliest = moment(body["min_start_time"]) if "min_start_time" in body else self.now() - DAY
        latest = moment(body["max_start_time"]) if "max_start_time" in body else self.now()
        require(latest - earliest <= 401 * DAY, 400, "the window is too wide")
        runs = [run for run in self.runs.values() if run["session_id"] in body["project_ids"] and self._visible(run)]
        runs = [run for run in runs if earliest <= moment(run["start_time"]) < latest]
        if "is_root" in body:
            runs = [run for run in runs if body["is_root"] == ("parent_run_id" not in run)]
        if "trace_filter" in body:
            runs = [run for run in runs if matches(self.runs.get(run["trace_id"], {}), body["trace_filter"])]
        runs.sort(key=lambda run: moment(run["start_time"]), reverse=True)
        size = min(size, self.largest_page)
        fields = [name.lower() for name in body.get("selects", ["ID"])]
        stats = self._feedback_stats() if self.reading.has_feedback_stats else {}
        page = [{**run, "feedback_stats": stats.get(run["id"])} for run in runs[offset : offset + size]]
        for run in page:
            run["project_id"] = run["session_id"]
            run["run_type"], run["status"] = run["run_type"].upper(), status_of(run)
            run["parent_run_ids"] = [segment[-36:] for segment in run["dotted_order"].split(".")[:-1]]
        return {
            "items": [{name: run.get(name) for name in fields} for run in page],
            "next_cursor": str(offset + size) if offset + size < len(runs) else None,
        }

    # Feedback

    def _check_feedback(self, item):
        require(0 < len(item["key"]) <= 180, 422, "a key has at most 180 characters")
        require(abs(item.get("score") or 0) <= 99999.9999, 422, "score out of range")
        if item.get("session_id"):
            self._check_open(self._project(item["session_id"]))

    def _store_feedback(self, item):
        run = self.runs.get(item.get("run_id"))
        if item.get("run_id") and not run and self.reading.drops_early_feedback:
            return
        copies = self.feedback[item["id"]]
        if self.reading.resent_feedback == "overwrite":
            copies.clear()
        session_id = item.get("session_id") or (run and run["session_id"])
        copies.append({"run_id": None, "trace_id": None, **item, "session_id": session_id, "_stored": time.monotonic()})

    def _visible_feedback(self):
        return [item for copies in self.feedback.values() for item in copies if self._visible(item)]

    def _feedback_stats(self):
        stats = defaultdict(dict)
        for item in self._visible_feedback():
            entry = stats[item["run_id"]].setdefault(item["key"], {"n": 0, "errors": 0})
            entry["errors"] += bool(item.get("error"))
            entry["n"] += item.get("score") is not None or item.get("value") is not None
        return stats

    @route("POST /feedback")
    def _create_feedback(self, request):
        return self._ingest(feedback=[request.json()])

    @route("GET /feedback")
    def _list_feedback(self, request):
        found = self._visible_feedback()
        for name in ("run", "session"):
            if wanted := set(request.query.get(name, ())):
                found = [item for item in found if item[f"{name}_id"] in wanted]
        if level := request.one("level"):
            found = [item for item in found if bool(item["run_id"]) == (level == "run")]
        return request.page(found)

    @route("DELETE /feedback/{}")
    def _delete_feedback(self, request, feedback_id):
        require(self.feedback.get(feedback_id), 404, "feedback not found")
        del self.feedback[feedback_id][0 if self.reading.delete_takes_all_copies else -1 :]
        return {}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a killed client is no news
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        server, url = self.server.owner, urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(length := int(headers.get("content-length", 0)))
        if len(body) < length:
            return self.hang_up()
        if headers.get("content-encoding") == "zstd":
            body = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(body)).read()
        elif headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        request = Request(f"{self.command} {url.path.removeprefix('/api/v1')}", headers, parse_qs(url.query), body)
        time.sleep(server.delay)
        fault = server.fault_for(request)
        if fault == "drop":
            return self.hang_up()
        if fault == "swallow":
            return self.reply(202, {})
        if fault == "page":
            return self.reply(200, b"<html></html>")
        if isinstance(fault, int):
            return self.reply(fault, {"detail": "injected fault"})
        status, answer = server.answer(request)
        if callable(fault):
            fault()
        return self.hang_up() if fault == "lose reply" else self.reply(status, answer)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = serve

    def reply(self, status, answer):
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After-Ms", "1")  # only the SDK's generated client reads this; it keeps tests quick
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    with LangSmithServer(delay=float(sys.argv[1]), keep_requests=False) as running:
        print(running.url, flush=True)
        sys.stdin.read()  # ends with the process that started it

"""The jobs. Each has nine operations, of which a seed picks five and their order."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """`operations` maps each verb to what is amiss until it has been done."""

    name: str
    goal: str
    noun: str
    operations: dict[str, str]


def _family(name: str, goal: str, noun: str, operations: str) -> Family:
    pairs = (entry.strip().split(": ") for entry in operations.split(";"))
    return Family(name, goal, noun, dict(pairs))


# Prompts and thresholds were tuned on these families only.
TUNING_FAMILIES = (
    _family(
        "server", "Return {} to the web cluster.", "server",
        "drain: still has live traffic; patch: runs old software; reboot: has a restart pending;"
        "scan: may hold malware; ping: has not answered yet; register: is unknown to the balancer;"
        "encrypt: has a readable disk; benchmark: has no speed rating; snapshot: has no restore point",
    ),
    _family(
        "pump", "Overhaul {} at the waterworks.", "pump",
        "isolate: is still on the main line; vent: is under pressure; flush: is full of silt;"
        "grease: has dry bearings; align: has a crooked shaft; prime: has air in its casing;"
        "tighten: has loose bolts; paint: shows bare metal; tag: carries no work label",
    ),
    _family(
        "sample", "Process {} in the laboratory.", "sample",
        "thaw: is still frozen; label: has no barcode; dilute: is too concentrated;"
        "spin: has not separated; filter: holds particles; stain: shows no colour;"
        "weigh: has no recorded mass; shake: has settled; incubate: has not grown",
    ),
    _family(
        "parcel", "Ship {} from the warehouse.", "parcel",
        "measure: has no recorded size; pad: rattles; seal: is still open;"
        "insure: has no cover; stamp: has no postage; photograph: has no picture on file;"
        "strap: may burst; declare: has no customs form; address: has no destination",
    ),
    _family(
        "invoice", "Settle {} with the supplier.", "invoice",
        "match: has no purchase order; approve: lacks a signature; convert: is in a foreign currency;"
        "audit: has unchecked totals; copy: exists only once; code: has no cost centre;"
        "schedule: has no due date; print: is not on paper; discount: lacks its rebate",
    ),
)  # fmt: skip

UNSEEN_FAMILIES = (
    _family(
        "database", "Upgrade {} to the new schema.", "database",
        "lock: still takes writes; dump: has no backup; vacuum: is full of dead rows;"
        "index: has slow lookups; replicate: has no standby; verify: has unchecked pages;"
        "compress: is too large; analyze: has old statistics; restart: holds old connections",
    ),
    _family(
        "drone", "Prepare {} for a survey flight.", "drone",
        "charge: has a flat battery; calibrate: has a drifting compass; pair: has no controller;"
        "wipe: has a dirty lens; unfold: has its arms tucked in; update: has old firmware;"
        "balance: leans to one side; inspect: may have cracks; arm: has its motors off",
    ),
    _family(
        "vat", "Start a new brew in {}.", "vat",
        "scrub: has old residue; rinse: is soapy; heat: is too cold;"
        "fill: is empty; stir: has lumps; aerate: lacks oxygen;"
        "cover: is open to the air; test: has an unknown acidity; sterilize: may hold germs",
    ),
    _family(
        "manuscript", "Publish {} in the journal.", "manuscript",
        "proofread: has typing errors; anonymize: names its authors; format: breaks the house style;"
        "review: has no referee report; translate: is in the wrong language; shorten: is over the page limit;"
        "illustrate: has no figures; license: has no terms of use; archive: has no permanent copy",
    ),
    _family(
        "wagon", "Send {} out of the rail yard.", "wagon",
        "sweep: has a littered floor; load: carries nothing; couple: stands apart from the train;"
        "brake: may roll away; oil: has squeaking axles; number: has no marking;"
        "chain: has loose cargo; defrost: is iced over; shunt: is on the wrong track",
    ),
)  # fmt: skip

FAMILIES = (*TUNING_FAMILIES, *UNSEEN_FAMILIES)

"""Implements create, update, patch and delete, as upstream's generic registry Store does.

Each verb runs without yielding to the event loop, so it is atomic: see `write_request` for how it waits for a
webhook. The caller awaits the commit.
"""

import random
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from covey.api import errors
from covey.api.crds import conversion_webhook, storage_version
from covey.api.errors import BadRequest, FieldError, MethodNotAllowed, forbidden
from covey.api.kinds.persistentvolumeclaim.resize import resize_problem
from covey.api.objects import (
    Key,
    Obj,
    clone,
    dig,
    is_same,
    is_terminating,
    key_of,
    name_of,
    uid_of,
    with_metadata,
)
from covey.api.resources import (
    CRDS,
    NAMESPACES,
    PODS,
    PREINSTALLED_IDS,
    PVCS,
    SERVICE_ACCOUNTS,
    SERVICES,
    Resource,
)
from covey.api.validation import decode_and_default, validate
from covey.api.verbs import FieldValidation, PatchType
from covey.apiserver.admission.attributes import Attributes
from covey.apiserver.admission.chain import admit
from covey.apiserver.admission.dynamic import DynamicAdmission
from covey.apiserver.admission.pod_limit import pod_limit_problem
from covey.apiserver.cel.process import CelProcess
from covey.apiserver.outbound import Outbound
from covey.apiserver.patch import apply_patch, differs_only_in_times, server_side_apply, track_update
from covey.apiserver.registry import crd_status, deletion, strategy, webhook_conversion
from covey.apiserver.registry.conversion import (
    as_read,
    storage_id,
    to_served_version,
    to_storage_version,
    with_current_schema,
)
from covey.apiserver.registry.deletion import DeleteOptions
from covey.apiserver.registry.served_resources import ServedResources
from covey.apiserver.registry.service_allocator import ServiceAllocator
from covey.apiserver.registry.write_request import WriteRequest
from covey.store.store import Store, encode_object

_NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_MODIFIED = "the object has been modified; please apply your changes to the latest version and try again"
_UNDELETABLE = {
    NAMESPACES.id: ("default", "kube-system", "kube-public"),
    CRDS.id: PREINSTALLED_IDS,
}


class Registry:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.served_resources = ServedResources()
        #: By resource id: a hook that runs after each write to it, in the same commit.
        self.after_write: dict[str, Callable[[Registry], None]] = {}
        self.outbound, self.cel, self.admission = Outbound(store), CelProcess(), DynamicAdmission(self)
        self._allocator = ServiceAllocator()
        store.add_write_handler(CRDS.id, self.served_resources.on_crd_change)
        store.add_write_handler(SERVICES.id, self._allocator.on_service)

    def find(self, resource: Resource, key: Key) -> Obj | None:
        """Returns the latest version of an object, including writes that are staged but not committed."""
        obj = self.store.latest(storage_id(resource), key)
        return obj and to_served_version(resource, obj)

    def require(self, resource: Resource, key: Key) -> Obj:
        obj = self.find(resource, key)
        if obj is None:
            raise errors.not_found(resource.id, key.name)
        return obj

    def current(self, write: WriteRequest) -> Obj:
        """Returns the object that a write replaces, as its client would read it."""
        resource = write.resource
        if (stored := self.store.latest(storage_id(resource), write.key)) is None:
            raise errors.not_found(resource.id, write.key.name)
        if conversion_webhook(resource) is None:
            return as_read(resource, stored)
        return self._converted(
            write, "read", stored, with_current_schema(resource, stored), resource.api_version
        )

    async def read(self, resource: Resource, stored: Sequence[Obj]) -> list[Obj]:
        """Converts stored objects by their webhook. If it is skipped, only `apiVersion` changes."""
        objects = [with_current_schema(resource, each) for each in stored]
        if self._skips_conversion(resource):
            return [{**each, "apiVersion": resource.api_version} for each in objects]
        return await webhook_conversion.convert(self.outbound, resource, objects, resource.api_version)

    def create(self, write: WriteRequest, body: Any, *, tracked: bool = False) -> Obj:
        resource, options, now = write.resource, write.options, time.time()
        obj = _with_request_identity(write, body)
        obj = self._admit(resource, decode_and_default(resource, obj, options.validation, write.warn), True)
        if obj["metadata"].get("resourceVersion"):
            raise BadRequest("resourceVersion should not be set on objects to be created")
        self._check_create_allowed(resource, obj)
        if options.field_manager and not tracked:
            obj = track_update(resource, None, obj, options.field_manager, "", now)
        if (mutated := self._mutate(write, obj, None)) is not obj:
            self._check_create_allowed(resource, obj := mutated)
        obj = self._with_generated_name(write, obj)
        obj = strategy.before_create(resource, obj, str(write.once("uid", uuid.uuid4)), now)
        obj = self._allocate_and_validate(write, None, obj)
        self._validate_by_admission(write, obj, None)
        if self.find(resource, key_of(obj)) is not None:
            raise errors.already_exists(resource.id, name_of(obj))
        write.created = True
        return self._save_converted(write, None, obj)

    def update(self, write: WriteRequest, body: Any) -> Obj:
        resource, proposed = write.resource, _with_request_identity(write, body)
        may_create = resource.create_on_update and not write.subresource
        if may_create and self.find(resource, write.key) is None and not proposed["metadata"].get("uid"):
            return self.create(write, with_metadata(proposed, resourceVersion=""))
        old = self.current(write)
        if (resource.custom is not None or resource is CRDS) and not proposed["metadata"].get(
            "resourceVersion"
        ):
            problem = FieldError.invalid("metadata.resourceVersion", 0, "must be specified for an update")
            raise errors.invalid(resource.group, resource.plural, write.key.name, [problem])
        return self._replace(write, old, proposed)

    def patch(self, write: WriteRequest, patch: Any, kind: PatchType) -> Obj:
        if kind is PatchType.APPLY:
            return self._apply(write, patch)
        old = self.current(write)
        patched = _with_request_identity(write, apply_patch(write.resource, old, patch, kind))
        if (uid := patched["metadata"].get("uid")) and uid != uid_of(old):  # in an update, it is a Conflict
            problem = FieldError.invalid("metadata.uid", uid, "field is immutable")
            raise errors.invalid(write.resource.group, write.resource.kind, write.key.name, [problem])
        return self._replace(write, old, patched)

    def admit_and_delete(self, write: WriteRequest, options: DeleteOptions) -> tuple[Obj, bool]:
        old = self.require(write.resource, write.key)  # admission converts it, for a hook that matches
        deletion.check_preconditions(write.resource, old, options)
        self.admission.admit(Attributes(write, "DELETE", None, old, options.to_json()))
        return self.delete(write.resource, write.key, options)

    def delete(self, resource: Resource, key: Key, options: DeleteOptions) -> tuple[Obj, bool]:
        """Returns the object's last state, and whether it was removed."""
        old = self.require(resource, key)
        if key.name in _UNDELETABLE.get(resource.id, ()):
            why = "this namespace may not be deleted" if resource is NAMESPACES else "it is part of covey"
            raise forbidden(resource.id, key.name, why)
        deletion.check_preconditions(resource, old, options)
        new = self.save(
            resource, old, deletion.mark_terminating(resource, old, options, time.time()), options.dry_run
        )
        if resource is CRDS and not options.dry_run:
            self._finalize_crd(key.name)
        gone = deletion.is_removable(resource, new)
        return old if gone and resource is not PODS else new, gone

    def save(self, resource: Resource, old: Obj | None, new: Obj, dry_run: bool = False) -> Obj:
        """Stages `new` without validation, or removes it if it is terminating and nothing delays that."""
        if is_same(new, old):
            return new
        if dry_run:
            encode_object(new)
            return new
        if deletion.is_removable(resource, new):
            self.store.remove(storage_id(resource), key_of(new))
            if resource.custom is not None:
                self._finalize_crd(resource.id)
        else:
            stored_as = storage_id(resource)
            stored = to_storage_version(resource, new, self.store.latest(stored_as, key_of(new)))
            new = to_served_version(resource, self.store.put(stored_as, stored))
        if hook := self.after_write.get(resource.id):
            hook(self)
        return new

    def delete_custom_objects(self, name: str, keys: Iterable[Key]) -> None:
        """Deletes objects of a terminating CustomResourceDefinition, and then the definition itself."""
        if (crd := self.find(CRDS, Key("", name))) is None or not is_terminating(crd):
            return
        for obj in filter(None, (self.store.latest(name, key) for key in keys)):
            group, _, version = obj["apiVersion"].partition("/")
            resource = Resource(group, version, obj["kind"], name.partition(".")[0])
            self.save(resource, obj, deletion.mark_terminating(resource, obj, DeleteOptions(), time.time()))
        self._finalize_crd(name)

    def _finalize_crd(self, name: str) -> None:
        """Removes the cleanup finalizer from a terminating CustomResourceDefinition that has no objects."""
        crd = self.find(CRDS, Key("", name))
        if crd and is_terminating(crd) and not self.store.latest_count(name):
            left = [f for f in crd["metadata"].get("finalizers", ()) if f != crd_status.CLEANUP_FINALIZER]
            self.save(CRDS, crd, with_metadata(crd, finalizers=left))

    def _apply(self, write: WriteRequest, body: Any) -> Obj:
        resource, options = write.resource, write.options
        if not options.field_manager:
            problem = FieldError.required("fieldManager", "is required for apply patch")
            raise errors.invalid("meta.k8s.io", "PatchOptions", "", [problem])
        if isinstance(body, dict) and not (body.get("apiVersion") and body.get("kind")):
            raise BadRequest("an apply patch must set apiVersion and kind")
        old = self.current(write) if write.subresource or self.find(resource, write.key) else None
        applied, manager = _with_request_identity(write, body), options.field_manager
        merged = server_side_apply(
            resource, old, applied, manager, options.force, write.subresource, time.time()
        )
        if old is None:
            return self.create(write, with_metadata(merged, resourceVersion=""), tracked=True)
        _check_update_preconditions(resource, old, applied)
        return self._replace(write, old, merged, tracked=True)

    def _replace(self, write: WriteRequest, old: Obj, proposed: Obj, *, tracked: bool = False) -> Obj:
        resource, options, subresource = write.resource, write.options, write.subresource
        # covey's own controllers write most statuses, and name no field manager.
        trusted = subresource == "status" and not options.field_manager
        if not trusted:
            proposed = self._admit(
                resource, decode_and_default(resource, proposed, options.validation, write.warn), False
            )
        _check_update_preconditions(resource, old, proposed)
        new = strategy.before_update(resource, old, proposed, subresource)
        if tracked or "managedFields" not in new["metadata"]:
            managed = (proposed if tracked else old)["metadata"].get("managedFields")
            new = with_metadata(new, managedFields=managed) if managed else new
        if options.field_manager and not tracked:
            new = track_update(resource, old, new, options.field_manager, subresource, time.time())
        if subresource != "scale" and (mutated := self._mutate(write, proposed, old)) is not proposed:
            managed = new["metadata"].get("managedFields")  # what a webhook adds belongs to no manager
            new, trusted = strategy.before_update(resource, old, mutated, subresource), False
            new = with_metadata(new, managedFields=managed) if managed else new
        if not trusted:
            new = self._allocate_and_validate(write, old, new)
        if subresource != "status":
            new = strategy.with_generation(resource, old, new)
        self._validate_by_admission(write, new, old)
        if options.field_manager and differs_only_in_times(old, new):
            new = old
        return self._save_converted(write, old, new)

    def _admit(self, resource: Resource, obj: Obj, creating: bool) -> Obj:
        account = self.find(SERVICE_ACCOUNTS, _account_of(obj)) if resource is PODS and creating else None
        admit(resource, obj, creating=creating, account=account)
        return obj

    def _mutate(self, write: WriteRequest, obj: Obj, old: Obj | None) -> Obj:
        def decode(patched: Obj) -> Obj:
            patched = _with_request_identity(write, patched)
            return decode_and_default(write.resource, patched, FieldValidation.IGNORE, write.warn)

        if not self.admission.has_hooks:
            return obj
        attributes = Attributes(write, "UPDATE" if old else "CREATE", obj, old)
        return self.admission.mutate(
            attributes, decode, lambda obj: self._admit(write.resource, clone(obj), old is None)
        )

    def _validate_by_admission(self, write: WriteRequest, new: Obj, old: Obj | None) -> None:
        attributes = Attributes(write, "UPDATE" if old else "CREATE", new, old)
        self.admission.check_expressions(attributes)
        if write.subresource != "scale":  # admission has seen that write as a Scale
            self.admission.validate(attributes)

    def _save_converted(self, write: WriteRequest, old: Obj | None, new: Obj) -> Obj:
        resource = write.resource
        if conversion_webhook(resource) is not None and not (
            write.options.dry_run or self._skips_conversion(resource)
        ):
            new = self._converted(write, "store", old, new, storage_version(resource))
            old = self.find(resource, key_of(new))
        return self.save(resource, old, new, write.options.dry_run)

    def _converted(
        self, write: WriteRequest, question: str, old: Obj | None, obj: Obj, api_version: str
    ) -> Obj:
        if obj["apiVersion"] == api_version:
            return obj
        convert = partial(webhook_conversion.convert, self.outbound, write.resource, [obj], api_version)
        return write.answer(question, old, convert)[0]

    def _skips_conversion(self, resource: Resource) -> bool:
        return bool(self.outbound.why_skipped(dig(conversion_webhook(resource), "clientConfig", default={})))

    def _allocate_and_validate(self, write: WriteRequest, old: Obj | None, new: Obj) -> Obj:
        """Allocates a Service's addresses, validates the object, and runs the write's guard."""
        resource = write.resource
        if resource is SERVICES and write.subresource != "status":
            new = self._allocator.assign(new, old)
        if write.subresource == "resize" and old:
            from covey.apiserver.registry.pod_resize import validate_resize

            validate_resize(new, old)
        elif write.subresource == "ephemeralcontainers" and old:
            from covey.apiserver.registry.pod_ephemeral import validate_ephemeral_update

            validate_ephemeral_update(new, old, write.warn)
        else:
            validate(resource, new, old, write.subresource, write.warn)
        if problem := pod_limit_problem(resource, old, new, self.store.latest_count):
            raise forbidden(resource.id, name_of(new), problem)
        if resource is PVCS and old and (problem := resize_problem(old, new, self.find)):
            raise forbidden(resource.id, name_of(new), problem)
        if resource is CRDS:
            new = crd_status.with_status(new, self.served_resources.served(), time.time())
        if write.guard:
            write.guard(old, new)
        return new

    def _with_generated_name(self, write: WriteRequest, obj: Obj) -> Obj:
        """Returns the object with a name, made from `generateName` if it has none."""
        resource, meta = write.resource, obj["metadata"]
        if meta.get("name"):
            return obj
        if not meta.get("generateName"):
            problem = FieldError.required("metadata.name", "name or generateName is required")
            raise errors.invalid(resource.group, resource.kind, "", [problem])
        for attempt in range(8):
            suffix = write.once(f"suffix {attempt}", lambda: random.choices(_NAME_ALPHABET, k=5))
            name = meta["generateName"][:58] + "".join(suffix)
            if self.find(resource, Key(write.key.namespace, name)) is None:
                break
        return with_metadata(obj, name=name)

    def _check_create_allowed(self, resource: Resource, obj: Obj) -> None:
        """Refuses a create if its namespace or CRD is terminating, or its ServiceAccount is missing."""
        namespace, name = (obj["metadata"].get(field, "") for field in ("namespace", "name"))
        name = name or obj["metadata"].get("generateName", "")
        if resource.namespaced and is_terminating(self.require(NAMESPACES, Key("", namespace))):
            why = f"unable to create new content in namespace {namespace} because it is being terminated"
            cause = {
                "reason": "NamespaceTerminating",
                "message": f"namespace {namespace} is being terminated",
            }
            raise forbidden(resource.id, name, why, causes=[{**cause, "field": "metadata.namespace"}])
        if resource.custom is not None and is_terminating(self.require(CRDS, Key("", resource.id))):
            raise MethodNotAllowed("create not allowed while custom resource definition is terminating")
        if resource is PODS:
            account = _account_of(obj)
            if account.name != "default" and self.find(SERVICE_ACCOUNTS, account) is None:
                why = f'error looking up service account {account}: serviceaccount "{account.name}" not found'
                raise forbidden(resource.id, name, why)


def _account_of(pod: Obj) -> Key:
    name = dig(pod, "spec", "serviceAccountName") or dig(pod, "spec", "serviceAccount") or "default"
    return Key(pod["metadata"]["namespace"], str(name))


def _with_request_identity(write: WriteRequest, body: Any) -> Obj:
    """Returns the body with the type and namespace of its URL, which it may omit but not contradict."""
    resource, (namespace, name) = write.resource, write.key
    if not isinstance(body, dict):
        raise BadRequest(f"the body must be a {resource.kind} object")
    for field, wanted in (("apiVersion", resource.api_version), ("kind", resource.kind)):
        if (given := body.get(field) or wanted) != wanted:
            raise BadRequest(
                f"the {field} in the data ({given}) does not match the expected {field} ({wanted})"
            )
    meta = body.get("metadata") or {}
    if not isinstance(meta, dict):
        raise BadRequest("metadata must be an object")
    if name and meta.get("name") != name:
        given = meta.get("name", "")
        raise BadRequest(f"the name of the object ({given}) does not match the name on the URL ({name})")
    if not resource.namespaced:
        meta = {field: value for field, value in meta.items() if field != "namespace"}
    elif not meta.get("namespace"):
        meta = {**meta, "namespace": namespace}
    elif meta["namespace"] != namespace:
        raise BadRequest(
            "the namespace of the provided object does not match the namespace sent on the request"
        )
    return {**body, "apiVersion": resource.api_version, "kind": resource.kind, "metadata": meta}


def _check_update_preconditions(resource: Resource, old: Obj, proposed: Obj) -> None:
    meta = proposed["metadata"]
    if (uid := meta.get("uid")) and uid != uid_of(old):
        cause = f"Precondition failed: UID in precondition: {uid}, UID in object meta: {uid_of(old)}"
        raise errors.conflict(resource.id, name_of(old), cause)
    if (version := meta.get("resourceVersion")) and version != old["metadata"]["resourceVersion"]:
        raise errors.conflict(resource.id, name_of(old), _MODIFIED)

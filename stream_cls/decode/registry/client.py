"""Confluent's registry client. Its failures are sorted into outages, refusals and unknown schemas."""

import contextlib
import ssl
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from stream_cls.decode.registry import RegistryDown, UnknownSchema
from stream_cls.errors import SettingsError, StreamError
from stream_cls.settings.registry import RegistrySettings
from stream_cls.settings.secrets import read_secret

_NOT_FOUND = (40401, 40402, 40403)  # Subject, version, schema. A proxy's 404 has no such code.
_REFUSED = (401, 403)
_BAD_SCHEMA = (409, 422)


class Resolved(NamedTuple):
    """A schema with all that it refers to. A Protobuf one is a descriptor in base 64."""

    kind: str  # "AVRO", "PROTOBUF" or "JSON".
    text: str
    references: dict[str, str]  # By name, each after those that it needs.
    encrypts: bool


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings, self._name = settings, f"the schema registry at {settings.url}"
        try:
            self._client: Any = SchemaRegistryClient(_options(settings))
        except OSError as error:
            raise SettingsError(f"cannot use the certificates or the key under [registry]: {error}") from None

    def schema(self, id_: int | uuid.UUID) -> Resolved:
        with self._requesting(f"the schema {id_}"):
            schema, references = self._get(id_, None), dict[str, str]()
            kind = schema.schema_type or "AVRO"
            form = "serialized" if kind == "PROTOBUF" else None
            if form:
                schema = self._get(id_, form)
            if kind != "JSON":  # JSON can be read without its schema.
                self._resolve(schema, form, references, set())
        rules = schema.rule_set and [
            *(schema.rule_set.domain_rules or ()),
            *(schema.rule_set.encoding_rules or ()),
        ]
        encrypts = any((rule.type or "").startswith("ENCRYPT") and not rule.disabled for rule in rules or ())
        return Resolved(kind, schema.schema_str or "", references, encrypts)

    def id_for(self, subject: str, avro_schema: str) -> int:
        """Return a schema's id under a subject. A new one is registered, if the settings allow."""
        schema, id_ = Schema(avro_schema, "AVRO"), None
        # Looking first needs no right to write.
        with contextlib.suppress(UnknownSchema), self._requesting(f"the subject {subject}"):
            id_ = self._client.lookup_schema(subject, schema).schema_id
        if id_ is None and self._settings.auto_register:
            with contextlib.suppress(UnknownSchema), self._requesting(f"the subject {subject}"):
                id_ = self._client.register_schema(subject, schema)
        if id_ is None:
            raise StreamError(
                f"{self._name} lacks the schema of predictions under {subject}; register it as {avro_schema}"
            )
        return int(id_)

    def _get(self, id_: int | uuid.UUID, form: str | None) -> Any:
        self._client.clear_caches()  # They do not tell one form from another.
        if isinstance(id_, int):
            return self._client.get_schema(id_, fmt=form)
        try:
            return self._client.get_schema_by_guid(str(id_), fmt=form)
        except SchemaRegistryError as error:
            if error.http_status_code == 404 and error.error_code not in _NOT_FOUND:
                self._client.get_schema(0)  # One that knows no GUIDs still says that it lacks this id.
            raise

    def _resolve(self, schema: Schema, form: str | None, found: dict[str, str], seen: set[str]) -> None:
        for reference in schema.references or ():
            name, subject, version = reference.name or "", reference.subject or "", reference.version or -1
            if name not in seen and not (form and is_built_in(name)):
                seen.add(name)
                inner = self._client.get_version(subject, version, deleted=True, fmt=form).schema
                self._resolve(inner, form, found, seen)
                found[name] = inner.schema_str or ""

    @contextlib.contextmanager
    def _requesting(self, what: str) -> Iterator[None]:
        """Only the registry's own word that it has no such schema may cost a record."""
        try:
            yield
        except SchemaRegistryError as error:
            status, said = error.http_status_code, str(error.error_message)[:300]
            if status == 404 and error.error_code in _NOT_FOUND:
                raise UnknownSchema(said) from None
            if status in _REFUSED:
                raise StreamError(
                    f"{self._name} refuses access to {what} ({status}); check registry.username and "
                    "registry.password_from, or registry.token_from, and their rights"
                ) from None
            if status in _BAD_SCHEMA:
                raise StreamError(f"{self._name} refuses the request for {what}: {said}") from None
            raise RegistryDown(f"{self._name} answers {status}: {said}") from None
        except SettingsError:
            raise
        except Exception as error:  # Those of whichever HTTP library the client has, and of a strange reply.
            if untrusted := _cause(error, ssl.SSLCertVerificationError):
                raise StreamError(f"{self._name} is not trusted: {untrusted}; see registry.ca_file") from None
            raise RegistryDown(f"{self._name} gives no answer: {error or type(error).__name__}") from None


def is_built_in(file: str) -> bool:
    """Whether the libraries have a Protobuf file, which serialisers then do not register."""
    return file.startswith(("google/protobuf/", "google/type/", "confluent/"))


def _options(settings: RegistrySettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "ssl.ca.location": settings.ca_file,
        "ssl.certificate.location": settings.certificate_file,
        "ssl.key.location": settings.key_file,
    }
    if settings.key_password_from:
        options["ssl.key.password"] = read_secret("registry.key_password_from", settings.key_password_from)
    if settings.username:
        password = read_secret("registry.password_from", settings.password_from)
        options["basic.auth.user.info"] = f"{settings.username}:{password}"
    if settings.token_from:
        options["bearer.auth.credentials.source"] = "CUSTOM"
        options["bearer.auth.custom.provider.function"] = _bearer_fields
        options["bearer.auth.custom.provider.config"] = {"from": settings.token_from}
    given = {name: value for name, value in options.items() if value}
    return given | {"url": ",".join(settings.urls), "timeout": settings.timeout_seconds, "max.retries": 0}


def _bearer_fields(config: dict[str, str]) -> dict[str, str]:
    token = read_secret("registry.token_from", config["from"]).strip()
    if not (token.isascii() and token.isprintable()):  # The HTTP library would quote it in its error.
        raise SettingsError("registry.token_from must give one line of ASCII")
    return {"bearer.auth.token": token, "bearer.auth.logical.cluster": ""}


def _cause(error: BaseException | None, kind: type[BaseException]) -> BaseException | None:
    while error and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error

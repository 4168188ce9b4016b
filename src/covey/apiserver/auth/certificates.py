"""Issues the API server's certificates, each from a new CA, whose key is then discarded."""

from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from covey.api.well_known import API_IP, CLUSTER_DOMAIN

_SERVICE = "kubernetes.default.svc"
_HOSTS = ("localhost", "kubernetes", "kubernetes.default", _SERVICE, f"{_SERVICE}.{CLUSTER_DOMAIN}")
_KEY_USAGES = (
    "digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement",
    "key_cert_sign", "crl_sign", "encipher_only", "decipher_only",
)  # fmt: skip


def issue_certificates() -> tuple[str, str]:
    """The CA's certificate, and the server's key and certificate, as PEM."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    ca = _certificate_builder("covey-ca", ca_key, ca_key, is_ca=True).sign(ca_key, hashes.SHA256())
    names = [*map(x509.DNSName, _HOSTS), *(x509.IPAddress(IPv4Address(ip)) for ip in ("127.0.0.1", API_IP))]
    certificate = (
        _certificate_builder("covey-api", key, ca_key, is_ca=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(ca_key, hashes.SHA256())
    )
    return _as_pem(ca, key, certificate)


def issue_client_certificate(name: str) -> tuple[str, str]:
    """A new CA's certificate, and a client's key and certificate, as PEM."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    ca = _certificate_builder("covey-ca", ca_key, ca_key, is_ca=True).sign(ca_key, hashes.SHA256())
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    builder = _certificate_builder(name, key, ca_key, is_ca=False).add_extension(usage, critical=False)
    return _as_pem(ca, key, builder.sign(ca_key, hashes.SHA256()))


def _as_pem(
    ca: x509.Certificate, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate
) -> tuple[str, str]:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return ca.public_bytes(Encoding.PEM).decode(), (private + certificate.public_bytes(Encoding.PEM)).decode()


def _certificate_builder(
    name: str, key: ec.EllipticCurvePrivateKey, ca_key: ec.EllipticCurvePrivateKey, *, is_ca: bool
) -> x509.CertificateBuilder:
    """A certificate with the extensions that strict verifiers, such as Python 3.13's, require."""
    now = datetime.now(UTC)
    usages = dict.fromkeys(_KEY_USAGES, False) | {"digital_signature": True, "key_cert_sign": is_ca}
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "covey-ca")]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=100 * 365))
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(**usages), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
    )

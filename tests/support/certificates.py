"""Certificates for servers on loopback."""

import ipaddress
from datetime import UTC, datetime, timedelta


def write_certificates(folder):
    """Write a new authority's ca.pem, and the machine.pem that it signs. Returns that and its key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    pem = serialization.Encoding.PEM
    now = datetime.now(UTC)
    authority = x509.Name.from_rfc4514_string("CN=ca")
    authority_key = ec.generate_private_key(ec.SECP256R1())
    machine_key = ec.generate_private_key(ec.SECP256R1())

    def write(name, key, *extensions):
        builder = x509.CertificateBuilder(
            issuer_name=authority,
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=1),
        )
        # From Python 3.13 on, a client demands the identifiers of the keys, and an authority's key usage.
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=name == "ca")
        (folder / f"{name}.pem").write_bytes(builder.sign(authority_key, hashes.SHA256()).public_bytes(pem))

    other_usages = "digital_signature content_commitment key_encipherment data_encipherment key_agreement crl_sign"
    denied = dict.fromkeys([*other_usages.split(), "encipher_only", "decipher_only"], False)
    write("ca", authority_key, x509.BasicConstraints(True, None), x509.KeyUsage(key_cert_sign=True, **denied))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    write(
        "machine", machine_key, loopback, x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
    )
    key_text = machine_key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "machine.key").write_bytes(key_text)
    return folder / "machine.pem", folder / "machine.key"

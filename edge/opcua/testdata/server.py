"""An asyncua server for the tests.

Usage: server.py HOST:PORT [OPTION...]
  secure=FOLDER  offer only security, with server.der and server.key from there; trust only the
                 certificates in FOLDER/trusted; let in anna with her password, and user.der.
                 That one also follows the server's own in its endpoints, as an issuer's would
  shifted        give the namespace another index
  small          refuse to browse more than one node in a request
  load=N         also have the nodes v0 to v(N-1), which change ten times a second
  control=PATH   a socket that takes changes as JSON lines, [node, value, status, Unix time]
"""
import asyncio
import copy
import datetime
import gc
import json
import logging
import pathlib
import sys

# Collecting while the standard nodes are built takes a good part of the start.
gc.disable()

from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto import uacrypto
from asyncua.crypto.permission_rules import User, UserRole

logging.disable(logging.WARNING)
options = dict((option + "=").split("=")[:2] for option in sys.argv[2:])
folder = pathlib.Path(options.get("secure", "."))


class Users:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        known = (username, password) == ("anna", "s3cret") or certificate == (folder / "user.der").read_bytes()
        return User(role=UserRole.User) if known else None


async def trust(certificate, description):
    if uacrypto.der_from_x509(certificate) not in [path.read_bytes() for path in (folder / "trusted").iterdir()]:
        raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)


async def main():
    server = Server(user_manager=Users()) if "secure" in options else Server()
    await server.init()
    server.set_endpoint("opc.tcp://" + sys.argv[1])
    if "secure" in options:
        await server.load_certificate(str(folder / "server.der"))
        await server.load_private_key(str(folder / "server.key"), format="pem")
        server.set_certificate_validator(trust)
        policies = ua.SecurityPolicyType
        server.set_security_policy([
            policies.Basic256Sha256_Sign, policies.Basic256Sha256_SignAndEncrypt,
            policies.Aes128Sha256RsaOaep_SignAndEncrypt, policies.Aes256Sha256RsaPss_SignAndEncrypt])
        get_endpoints = server.iserver.get_endpoints

        async def with_issuer(*arguments, **named):
            endpoints = copy.deepcopy(await get_endpoints(*arguments, **named))
            for endpoint in endpoints:
                endpoint.ServerCertificate += (folder / "user.der").read_bytes()
            return endpoints

        server.iserver.get_endpoints = with_issuer
    else:
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    if "small" in options:
        browse = server.iserver.view_service.browse

        def browse_one(parameters):
            if len(parameters.NodesToBrowse) > 1:
                raise ServiceError(ua.StatusCodes.BadTooManyOperations)
            return browse(parameters)

        server.iserver.view_service.browse = browse_one
    if "shifted" in options:
        await server.register_namespace("urn:other")
    space = await server.register_namespace("urn:plant")
    line = await server.nodes.objects.add_object(ua.NodeId("Line", space), ua.QualifiedName("Line", space))

    async def add(name, value, kind=None):
        return await line.add_variable(ua.NodeId(name, space), ua.QualifiedName(name, space), value, kind)

    types = ua.VariantType
    for name, value, kind in [
        ("Speed", 1.5, types.Double), ("Level", 0.1, types.Float), ("Count", 2**53 + 1, types.UInt64), ("Tenths", -215, types.Int16),
        ("Running", True, types.Boolean), ("Batch", "0042", types.String), ("Curve", [1.0, 2.0], types.Double),
        ('a"b: ${HOME} #\n', 7, types.Byte),
    ]:
        await add(name, value, kind)
    changing = [await add(f"v{i}", 0.0) for i in range(int(options.get("load", 0)))]

    async def obey(reader, writer):
        async for text in reader:
            name, value, status, seconds = json.loads(text)
            time = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
            change = ua.DataValue(ua.Variant(float(value), types.Double), ua.StatusCode(status), SourceTimestamp=time)
            await server.write_attribute_value(ua.NodeId(name, space), change)

    if "control" in options:
        await asyncio.start_unix_server(obey, options["control"])
    async with server:
        gc.freeze()
        gc.enable()
        print("ready", flush=True)
        loop = asyncio.get_running_loop()
        began = loop.time()
        # The server ends by itself after an hour.
        for tick in range(1, 36000):
            await asyncio.sleep(began + tick / 10 - loop.time())
            for node in changing:
                now = datetime.datetime.now(datetime.timezone.utc)
                await server.write_attribute_value(node.nodeid, ua.DataValue(ua.Variant(tick / 10), SourceTimestamp=now))


asyncio.run(main())

"""An asyncua server at HOST:PORT with one node, which takes a value and a Unix time from each line of standard input."""
import asyncio
import datetime
import logging
import sys

from asyncua import Server, ua

logging.disable(logging.WARNING)


async def main():
    server = Server()
    await server.init()
    server.set_endpoint("opc.tcp://" + sys.argv[1])
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    space = await server.register_namespace("urn:meter")
    node = await server.nodes.objects.add_variable(ua.NodeId("Energy", space), "Energy", 0, ua.VariantType.UInt64)
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)

    async def take(line):
        value, seconds = line.split()
        time = datetime.datetime.fromtimestamp(float(seconds), datetime.timezone.utc)
        await server.write_attribute_value(node.nodeid, ua.DataValue(ua.Variant(int(value), ua.VariantType.UInt64), SourceTimestamp=time))

    # No client may see the node before it has a real reading.
    await take(await lines.readline())
    async with server:
        async for line in lines:
            await take(line)


asyncio.run(main())

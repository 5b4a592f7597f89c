"""A pymodbus server with a value of each type in each byte order, encoded by pymodbus itself.

Usage: server.py tcp://HOST:PORT, or server.py PATH to speak RTU on a pseudo-terminal linked there.
"""
import os
import sys
import threading
import tty

from pymodbus import server
from pymodbus.datastore import ModbusServerContext, ModbusSlaveContext, ModbusSparseDataBlock
from pymodbus.payload import BinaryPayloadBuilder
from pymodbus.transaction import ModbusRtuFramer

# Each order's values start at 100 times its place here: ABCD, CDAB, BADC, DCBA.
registers = {65535: 777}
for place, (byte_order, word_order) in enumerate([">>", "><", "<>", "<<"]):
    values = BinaryPayloadBuilder(byteorder=byte_order, wordorder=word_order)
    values.add_16bit_uint(65000)
    values.add_16bit_int(-1234)
    values.add_32bit_uint(4000000001)
    values.add_32bit_int(-123456789)
    values.add_32bit_float(230.1)
    values.add_64bit_uint(123456789012345678)
    values.add_64bit_int(-98765432109876)
    values.add_64bit_float(-0.000123456789)
    registers.update(enumerate(values.to_registers(), 100 * place))
text = BinaryPayloadBuilder()
text.add_string("SN-0042 \0\0")
registers.update(enumerate(text.to_registers(), 500))

bits = {address: address % 3 == 0 for address in range(20)}
unit = ModbusSlaveContext(
    co=ModbusSparseDataBlock(dict(bits)), di=ModbusSparseDataBlock(dict(bits)),
    hr=ModbusSparseDataBlock(dict(registers)), ir=ModbusSparseDataBlock(dict(registers)), zero_mode=True)
context = ModbusServerContext({7: unit}, single=False)


def relay(source, target):
    while True:
        os.write(target, os.read(source, 1024))


if sys.argv[1].startswith("tcp://"):
    host, port = sys.argv[1][len("tcp://"):].split(":")
    server.StartTcpServer(context=context, address=(host, int(port)), ignore_missing_slaves=True)
else:
    # Two pseudo-terminals, joined as by a null-modem cable.
    (near, ours), (far, theirs) = os.openpty(), os.openpty()
    tty.setraw(ours)
    tty.setraw(theirs)
    for ends in (near, far), (far, near):
        threading.Thread(target=relay, args=ends, daemon=True).start()
    os.symlink(os.ttyname(theirs), sys.argv[1])
    server.StartSerialServer(context=context, port=os.ttyname(ours), framer=ModbusRtuFramer, ignore_missing_slaves=True)

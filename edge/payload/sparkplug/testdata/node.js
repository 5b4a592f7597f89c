// Drives Eclipse's Sparkplug client as the node hall/edge1. The broker's URL is the argument.
// Each line of input is a call, as [method, arguments...]. Each line of output is an event.
const client = require("sparkplug-client").newClient({
  serverUrl: process.argv[2], username: "", password: "", groupId: "hall", edgeNode: "edge1", clientId: "edge1", keepalive: 120,
});
// A round trip after the client's own subscriptions shows that the broker has them.
client.on("birth", () => client.subscribeTopic("ready", { qos: 0 }, () => console.log("connected")));
client.on("ncmd", (payload) => payload.metrics.forEach((m) => console.log(`${m.name} ${m.type} ${m.value}`)));
client.on("error", () => {});
require("readline").createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [method, ...args] = JSON.parse(line);
    client[method](...args);
  })
  .on("close", () => process.exit());

package torture

import "context"

// Fault is one kind of thing that goes wrong.
type Fault string

// The faults. docs/torture.md says what each does.
const (
	Kill               Fault = "kill -9"
	KillAtStart        Fault = "kill -9 while starting"
	Restart            Fault = "clean restart"
	PowerCut           Fault = "power cut"
	Reload             Fault = "reload"
	FullDisk           Fault = "full disk"
	SlowDisk           Fault = "slow disk"
	Shedding           Fault = "full disk with a backlog"
	DamagedIndex       Fault = "damaged index"
	DamagedData        Fault = "damaged data"
	UplinkCut          Fault = "uplink cut"
	UplinkDown         Fault = "uplink down"
	UplinkSlow         Fault = "uplink slow"
	UplinkSilent       Fault = "uplink silent"
	DevicesCut         Fault = "device links cut"
	DevicesSilent      Fault = "device links silent"
	DevicesMuted       Fault = "device links muted"
	SerialUnplugged    Fault = "serial scales unplugged"
	ModbusUnplugged    Fault = "Modbus unplugged"
	OPCUADown          Fault = "OPC UA link down"
	OPCUASilent        Fault = "OPC UA link silent"
	SubscriptionCut    Fault = "subscription cut"
	SubscriptionDown   Fault = "subscription down"
	SubscriptionSilent Fault = "subscription silent"
	SubscriptionMuted  Fault = "subscription muted"
	MosquittoRestart   Fault = "Mosquitto restart"
	RefusingQueue      Fault = "refusing queue"
	BrokerAlarm        Fault = "broker alarm"
	BrokerRestart      Fault = "broker restart"
	BrokerKill         Fault = "broker kill -9"
	SiteLinkCut        Fault = "site link cut"
	SiteLinkDown       Fault = "site link down"
	SiteLinkSlow       Fault = "site link slow"
	SiteLinkSilent     Fault = "site link silent"
	CentreKill         Fault = "centre kill -9"
	HistoryKill        Fault = "history kill -9"
	HistoryPowerCut    Fault = "history power cut"
	PostgresCrash      Fault = "PostgreSQL crash"
	PostgresStop       Fault = "PostgreSQL stop"
)

// kind says how a fault is drawn, and brought about.
type kind struct {
	// weight is how often it is drawn. Slow faults are rare. Those that relax the judge are planned, and have 0.
	weight int
	// needs lists features of which a setup must have one. A fault with none fits every setup.
	needs   []Feature
	inflict func(context.Context, *rig) error
}

var (
	subscribing = []Feature{Mosquitto, RabbitMQTT}

	kinds = map[Fault]kind{
		Kill:               {36, nil, kill},
		KillAtStart:        {12, nil, killAtStart},
		Restart:            {10, nil, restart},
		PowerCut:           {30, nil, cutPower},
		Reload:             {16, nil, reload},
		FullDisk:           {14, nil, fillDisk},
		SlowDisk:           {10, nil, slowDisk},
		Shedding:           {4, nil, fillDiskWithBacklog},
		DamagedIndex:       {12, nil, damageIndex},
		DamagedData:        {0, nil, damageData},
		UplinkCut:          {14, nil, uplink.cut},
		UplinkDown:         {10, nil, uplink.takeDown},
		UplinkSlow:         {8, nil, uplink.slowDown},
		UplinkSilent:       {6, nil, uplink.silence},
		DevicesCut:         {12, nil, deviceLinks.cut},
		DevicesSilent:      {8, nil, deviceLinks.silence},
		DevicesMuted:       {8, nil, deviceLinks.mute},
		SerialUnplugged:    {6, nil, unplugScales},
		ModbusUnplugged:    {8, []Feature{Modbus}, unplugModbus},
		OPCUADown:          {6, []Feature{OPCUA}, opcuaLink.takeDown},
		OPCUASilent:        {6, []Feature{OPCUA}, opcuaLink.silence},
		SubscriptionCut:    {16, subscribing, subscription.cut},
		SubscriptionDown:   {8, subscribing, subscription.takeDown},
		SubscriptionSilent: {10, subscribing, subscription.silence},
		SubscriptionMuted:  {10, subscribing, subscription.mute},
		MosquittoRestart:   {14, []Feature{Mosquitto}, restartMosquitto},
		RefusingQueue:      {0, nil, refuse},
		BrokerAlarm:        {2, nil, raiseAlarm},
		BrokerRestart:      {1, nil, restartBroker},
		BrokerKill:         {1, nil, killBroker},
		SiteLinkCut:        {16, []Feature{Sites}, siteLink.cut},
		SiteLinkDown:       {12, []Feature{Sites}, siteLink.takeDown},
		SiteLinkSlow:       {8, []Feature{Sites}, siteLink.slowDown},
		SiteLinkSilent:     {10, []Feature{Sites}, siteLink.silence},
		CentreKill:         {4, []Feature{Sites}, killCentre},
		HistoryKill:        {12, nil, killHistory},
		HistoryPowerCut:    {8, []Feature{SQLite}, cutHistoryPower},
		PostgresCrash:      {24, []Feature{Postgres}, crashPostgres},
		PostgresStop:       {8, []Feature{Postgres}, stopPostgres},
	}
)

func (f Fault) fits(setup Setup) bool { return kinds[f].needs == nil || setup.has(kinds[f].needs...) }

package server

// The limits that tests go past.
const (
	MaxCalls        = maxCalls
	MaxConnections  = maxConnections
	CallsPerSecond  = callsPerSecond
	MaxDecodedBytes = maxDecodedBytes
)

var DecodedBytes = decodedBytes

// NewOn is Open for a store that the test supplies.
var NewOn = newServer

// Methods returns the full name of every RPC that the server serves.
func (s *Server) Methods() (names []string) {
	for service, info := range s.grpc.GetServiceInfo() {
		for _, method := range info.Methods {
			names = append(names, "/"+service+"/"+method.Name)
		}
	}
	return names
}

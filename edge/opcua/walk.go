package opcua

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/scales"
)

// maxBrowsed bounds a walk through a large or endless address space.
const maxBrowsed = 20_000

// walk goes through the address space breadth first, so that a limit cuts off the deepest nodes.
type walk struct {
	session    *session
	namespaces []string
	// limit is the most variables to find, and batch the most nodes in one request.
	limit, batch int

	queue, variables []visit
	seen, names      map[string]bool
	// cut is set if a limit ended the walk.
	cut bool
}

type visit struct {
	node *ua.NodeID
	path string
}

func (w *walk) from(ctx context.Context, start *ua.NodeID) ([]Variable, error) {
	w.queue = []visit{{node: start}}
	for len(w.queue) > 0 && !w.cut {
		parents := w.queue[:min(len(w.queue), w.batch)]
		w.queue = w.queue[len(parents):]
		if err := w.browse(ctx, parents); err != nil {
			return nil, err
		}
	}
	return w.readVariables(ctx)
}

func (w *walk) browse(ctx context.Context, parents []visit) error {
	request := &ua.BrowseRequest{View: &ua.ViewDescription{ViewID: ua.NewTwoByteNodeID(0)}}
	for _, parent := range parents {
		request.NodesToBrowse = append(request.NodesToBrowse, &ua.BrowseDescription{
			NodeID: parent.node, BrowseDirection: ua.BrowseDirectionForward,
			ReferenceTypeID: ua.NewNumericNodeID(0, id.HierarchicalReferences), IncludeSubtypes: true,
			NodeClassMask: uint32(ua.NodeClassObject | ua.NodeClassVariable), ResultMask: uint32(ua.BrowseResultMaskAll),
		})
	}
	response, err := call[*ua.BrowseResponse](ctx, w.session, request)
	if err != nil {
		return err
	}
	if len(response.Results) != len(parents) {
		return ua.StatusBadUnknownResponse
	}
	for i, result := range response.Results {
		if err := w.follow(ctx, parents[i], result); err != nil {
			return err
		}
	}
	// Only now are the continuation points of the other parents free again.
	if slices.ContainsFunc(response.Results, func(r *ua.BrowseResult) bool { return r.StatusCode == ua.StatusBadNoContinuationPoints }) {
		return ua.StatusBadNoContinuationPoints
	}
	return nil
}

// follow takes a parent's children from the first page of them, and from those that follow.
func (w *walk) follow(ctx context.Context, parent visit, page *ua.BrowseResult) error {
	for range maxBrowsed {
		for _, child := range page.References {
			w.add(parent, child)
		}
		if len(page.ContinuationPoint) == 0 || w.cut {
			break
		}
		more, err := call[*ua.BrowseNextResponse](ctx, w.session, &ua.BrowseNextRequest{ContinuationPoints: [][]byte{page.ContinuationPoint}})
		if err != nil || len(more.Results) != 1 {
			return err
		}
		page = more.Results[0]
	}
	return nil
}

func (w *walk) add(parent visit, child *ua.ReferenceDescription) {
	node := child.NodeID.NodeID
	// Namespace 0 describes the server itself, and a property describes its parent.
	isProperty := child.ReferenceTypeID.IntID() == id.HasProperty
	if node.Namespace() == 0 || child.NodeID.ServerIndex != 0 || isProperty || w.seen[node.String()] {
		return
	}
	if len(w.variables) == w.limit || len(w.seen) == maxBrowsed {
		w.cut = true
		return
	}
	w.seen[node.String()] = true
	found := visit{node, strings.TrimPrefix(parent.path+"."+child.BrowseName.Name, ".")}
	w.queue = append(w.queue, found)
	if child.NodeClass == ua.NodeClassVariable {
		w.variables = append(w.variables, found)
	}
}

func (w *walk) readVariables(ctx context.Context) (variables []Variable, err error) {
	for some := range slices.Chunk(w.variables, w.batch) {
		var nodes []*ua.NodeID
		for _, each := range some {
			nodes = append(nodes, each.node)
		}
		values, err := w.session.read(ctx, nodes...)
		if err != nil {
			return nil, err
		}
		for i, each := range some {
			_, usable := convert(values[i].Value)
			variables = append(variables, Variable{w.nameFor(each.path), w.lastingID(each.node), describeValue(values[i]), usable})
		}
	}
	return variables, nil
}

// lastingID names the node's namespace by its URI, since its index may change when the server restarts.
func (w *walk) lastingID(node *ua.NodeID) Node {
	index := int(node.Namespace())
	if index >= len(w.namespaces) || strings.Contains(w.namespaces[index], ";") {
		return Node(node.String())
	}
	_, identifier, _ := strings.Cut(node.String(), ";")
	return Node("nsu=" + w.namespaces[index] + ";" + identifier)
}

// nameFor keeps the end of a long path, and numbers a name that is taken.
func (w *walk) nameFor(path string) string {
	const roomForNumber = 6
	path = string(slices.DeleteFunc([]rune(path), unicode.IsControl))
	path = strings.ToValidUTF8(path[max(0, len(path)-scales.MaxNameBytes+roomForNumber):], "")
	base := cmp.Or(strings.TrimSpace(path), "value")
	name := base
	for number := 2; w.names[name]; number++ {
		name = fmt.Sprintf("%s_%d", base, number)
	}
	w.names[name] = true
	return name
}

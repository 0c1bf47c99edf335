package outage

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tiercache/tiercache/internal/invalidate"
	"github.com/tiercache/tiercache/internal/limit"
	"github.com/tiercache/tiercache/internal/link"
)

func TestDocumentedLimits(t *testing.T) {
	_, section, _ := strings.Cut(operations(t), "\n## Limits\n")
	for _, row := range []string{
		fmt.Sprintf("| Prefix, or a cache's name | %d bytes |", limit.NameBytes),
		fmt.Sprintf("| Encoded key | %d KiB |", limit.KeyBytes>>10),
		fmt.Sprintf("| Encoded value | %d MiB |", limit.ValueBytes>>20),
		fmt.Sprintf("| One tag | %d KiB |", limit.TagBytes>>10),
		fmt.Sprintf("| All tags of a value | %d KiB |", limit.TagsBytes>>10),
		fmt.Sprintf("| Blocklist | %d,000 entries |", limit.Blocks/1000),
		fmt.Sprintf("the-catalog) | %d,000 |", limit.CatalogRecords/1000),
		fmt.Sprintf("| Memory to decode one value | %d MiB |", limit.DecodedBytes>>20),
		fmt.Sprintf("| Nesting in a value | %d levels |", limit.Depth),
		fmt.Sprintf("| One cache's reads waiting for a primary | %d MiB |", link.MaxQueueBytes>>20),
		fmt.Sprintf("| Queue of deferred writes | %d MiB |", invalidate.MaxBytes>>20),
		fmt.Sprintf("| Journal of recent writes | %d MiB |", invalidate.MaxJournalBytes>>20),
		fmt.Sprintf("| Nested caches whose writes stay in order | %d |", invalidate.MaxNesting),
		fmt.Sprintf("| Time for which a replaced primary is refused | %d s |", link.ReplacedFor/time.Second),
		fmt.Sprintf("| Replication lag that a repeat covers | %d s |", invalidate.Lookback/time.Second),
	} {
		if !strings.Contains(section, row) {
			t.Errorf("the Limits of docs/operations.md lack %q", row)
		}
	}
}

// documentedACL returns the rules in docs/operations.md: those that every node
// needs, and those that it lists for each named case.
func documentedACL(t *testing.T, cases ...string) []string {
	t.Helper()
	_, command, found := strings.Cut(operations(t), "\nACL SETUSER tiercache ")
	if !found {
		t.Fatal("docs/operations.md has no ACL SETUSER")
	}
	command, _, _ = strings.Cut(command, "```")
	rules := strings.Fields(command)
	for _, name := range cases {
		_, row, found := strings.Cut(operations(t), "\n| "+name+" | `+")
		if !found {
			t.Fatalf("docs/operations.md has no ACL rules for %s", name)
		}
		row, _, _ = strings.Cut("+"+row, "`")
		rules = append(rules, strings.Fields(strings.ReplaceAll(row, `\|`, "|"))...)
	}
	return rules
}

func operations(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

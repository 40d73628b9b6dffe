package main

import "context"

const shop = `
	CREATE TABLE products (id int PRIMARY KEY, name text, price numeric(8,2), manual text);
	CREATE TABLE orders (id int PRIMARY KEY, product int REFERENCES products, quantity int, status text DEFAULT 'new');
	ALTER TABLE products ALTER manual SET STORAGE EXTERNAL;
	INSERT INTO products VALUES (1, 'Teapot', 24.00, repeat('Warm the pot first. ', 5000)), (2, 'Mug', 7.50, NULL)`

type scene struct {
	title string
	sql   string
	// changes is how many to wait for before the next scene.
	changes int
	// crash has pgcdc killed before the SQL, and started after it.
	crash bool
}

var scenes = []scene{
	{
		title:   "First, pgcdc copies the rows that the shop already has.",
		changes: 2,
	},
	{
		title:   "Then every change follows, in commit order.",
		sql:     "INSERT INTO orders VALUES (1, 1, 1), (2, 2, 6), (3, 2, 2);\nUPDATE orders SET status = 'paid' WHERE id = 1;\nDELETE FROM orders WHERE id = 3;",
		changes: 5,
	},
	{
		title:   "Postgres leaves the untouched 100 kB manual out of this update. pgcdc puts it back.",
		sql:     "UPDATE products SET price = 19.99 WHERE id = 1;",
		changes: 1,
	},
	{
		title:   "This migration changes every row and sends no event. pgcdc notices, and backfills.",
		sql:     "ALTER TABLE orders ADD COLUMN currency text DEFAULT 'EUR';",
		changes: 2,
	},
	{
		title:   "A crash loses nothing, and repeats nothing.",
		sql:     "UPDATE orders SET status = 'shipped' WHERE id = 1;",
		changes: 1,
		crash:   true,
	},
}

func play(ctx context.Context, binary string, n *narrator) error {
	s := &stage{binary: binary}
	defer s.strike()
	if err := s.set(ctx); err != nil {
		return err
	}
	n.command("pgcdc run --name shop --postgres … --kafka … --tables 'public.*' &")
	n.command("pgcdc tail --follow")
	for _, scene := range scenes {
		n.title(scene.title)
		if err := s.act(ctx, scene, n); err != nil {
			return err
		}
		if err := s.showChanges(ctx, scene, n); err != nil {
			return err
		}
		n.pause(ctx)
	}
	n.title("Each → line was an Avro record, read back from Kafka.")
	n.aside("To run it on a database of your own: make build && bin/pgcdc --help")
	return nil
}

func (s *stage) act(ctx context.Context, scene scene, n *narrator) error {
	if scene.crash {
		n.command("kill -9 %1")
		s.pipeline.Kill()
	}
	n.sql(scene.sql)
	if _, err := s.conn.Exec(ctx, scene.sql); err != nil || !scene.crash {
		return err
	}
	n.command("pgcdc run … &")
	return s.startPipeline()
}

func (s *stage) showChanges(ctx context.Context, scene scene, n *narrator) error {
	for range scene.changes {
		line, err := s.nextChange(ctx)
		if err != nil {
			return err
		}
		n.change(line)
	}
	return s.settle(ctx)
}

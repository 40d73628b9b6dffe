UPDATE keys SET n = 10 WHERE n = 1;
DELETE FROM keys WHERE n = 2;
ALTER TABLE keys ADD note text;
UPDATE keys SET note = 'added' WHERE n = 3;
INSERT INTO shaped VALUES ('id6', 6, 'secret');
INSERT INTO keyless VALUES (3, 3);
DELETE FROM keyless WHERE id = 2;

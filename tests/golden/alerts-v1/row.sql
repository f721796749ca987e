INSERT INTO alerts (id, subject, first_ms, last_ms, repeats, kind, node, org, project, pseudonym, key_id, message, evidence,
                    response, until_ms)
VALUES (x'01010101010101010101010101010101', zeroblob(32), 1000, 2000, 3, CAST('probing' AS BLOB), CAST('a' AS BLOB),
        CAST('acme' AS BLOB), CAST('chat' AS BLOB), x'02020202020202020202020202020202', x'03030303030303030303030303030303',
        CAST('the "message"' AS BLOB), CAST('"requests":33,"creeping":32' AS BLOB), CAST('narrow' AS BLOB), 4102444800000);

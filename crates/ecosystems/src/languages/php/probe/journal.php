<?php

declare(strict_types=1);

namespace Donegate;

/** One start of PHPUnit, as JSON lines. */
final class Journal
{
    /** How the names of this start's files begin. */
    public string $run;
    private string $root;

    /** With no argument, it is a new start. */
    public function __construct(?string $run = null)
    {
        [$this->root, $reports] = explode("\0", (string) file_get_contents(__DIR__ . '/places'));
        $this->run = $run ?? sprintf('%s/%05d-%d', $reports, count(scandir($reports)), getmypid());
    }

    /** @param array<string, string|bool|null> $fields */
    public function add(string $event, array $fields): void
    {
        $line = json_encode(['event' => $event] + $fields, JSON_INVALID_UTF8_SUBSTITUTE);
        file_put_contents("$this->run.jsonl", "$line\n", FILE_APPEND);
    }

    /** With no file, it has stopped every test. */
    public function error(?string $file, string $message): void
    {
        $this->add('error', ['scope' => $file ?? '', 'file' => $file, 'message' => $this->shorten($message)]);
    }

    public function hasEnded(): bool
    {
        return strpos((string) file_get_contents("$this->run.jsonl"), "\n{\"event\":\"end\"") !== false;
    }

    /** The path from the top of the repository, if it is one of the project's own files. */
    public function inProject(string $path): ?string
    {
        $inside = strpos($path, "$this->root/") === 0 ? substr($path, strlen($this->root) + 1) : null;
        return $inside === null || preg_match('~(^|/)vendor/~', $inside) ? null : $inside;
    }

    public function shorten(string $message): string
    {
        return substr(trim(str_replace("$this->root/", '', $message)), 0, 4000);
    }
}

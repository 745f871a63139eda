<?php

// Runs before every PHP script, and steps in if that script is PHPUnit.

declare(strict_types=1);

namespace Donegate;

if (getenv('DONEGATE_PHPUNIT') !== false) {
    require_once __DIR__ . '/results.php';
    Results::watch((string) getenv('DONEGATE_PHPUNIT'));
} elseif (
    getenv('DONEGATE_INSIDE_TEST') === false
    && PHP_VERSION_ID >= 70400
    && function_exists('proc_open')
    && preg_match('~(^|/)(simple-)?phpunit[-\d.]*(\.phar)?$~', $_SERVER['argv'][0] ?? '')
    && !preg_grep('~^(-h$|--(help|version|list-|atleast-|check-|generate-c|migrate-|warm-))~', $_SERVER['argv'])
) {
    require_once __DIR__ . '/command.php';
    exit((new Command($_SERVER['argv']))->run());
}

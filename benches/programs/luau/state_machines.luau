local IDLE, PATROL, CHASE, ATTACK, FLEE = 0, 1, 2, 3, 4

type Listeners = { (number) -> () }
type Agent = { state: number, patience: number, distance: number, health: number, seed: number, onChanged: Listeners, onStruck: Listeners }

local function broadcast(listeners: Listeners, value: number)
    for _, listener in listeners do listener(value) end
end

local function roll(self: Agent, sides: number): number
    local seed = self.seed * 16807 % 2147483647
    self.seed = seed
    return seed % sides
end

local function enter(self: Agent, to: number)
    self.state = to
    broadcast(self.onChanged, to)
end

local function think(self: Agent)
    local state = self.state
    if state == IDLE then
        self.patience -= 1
        if self.patience < 0 then enter(self, PATROL) end
    elseif state == PATROL then
        if roll(self, 6) == 0 then self.distance = 10; enter(self, CHASE) end
    elseif state == CHASE then
        self.distance -= roll(self, 4)
        if self.distance <= 0 then enter(self, ATTACK) end
    elseif state == ATTACK then
        broadcast(self.onStruck, roll(self, 5))
        self.health -= 3
        if self.health < 8 then enter(self, FLEE) end
    else
        self.health += 2
        if self.health >= 20 then enter(self, IDLE) end
    end
end

return function(size: number): number
    local totals, agents: { Agent } = { changes = 0, damage = 0 }, {}
    local function count(to: number) totals.changes += to end
    local function suffer(amount: number) totals.damage += amount end
    for number = 1, 1000 do
        local one: Agent = { state = IDLE, patience = 0, distance = 0, health = 20, seed = number, onChanged = { count }, onStruck = { suffer } }
        table.insert(one.onChanged, function() one.patience = roll(one, 8) end)
        table.insert(agents, one)
    end
    for _ = 1, size do
        for _, one in agents do think(one) end
    end
    return totals.changes + totals.damage
end
